# The tests' stand-in for NVIDIA's driver. It is never installed.

FAKE_DRIVER := $(BUILD)/tests/fake_driver/libcuda.so.1

test-programs: $(FAKE_DRIVER)
$(BUILD)/tests/geok_tests: | $(FAKE_DRIVER)

$(FAKE_DRIVER): $(call objects_of,$(wildcard tests/support/fake_driver/*.c))
	$(call step,LINK)
	$(Q)$(LINK) -shared -Wl,-soname,$(@F) $^ -o $@

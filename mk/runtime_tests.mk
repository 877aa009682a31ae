# What the runtime's suites need.

# A stand-in for NVIDIA's driver. It is never installed.
FAKE_DRIVER := $(BUILD)/tests/fake_driver/libcuda.so.1

test-programs: $(FAKE_DRIVER)
$(BUILD)/tests/geok_tests: | $(FAKE_DRIVER)

$(FAKE_DRIVER): $(call objects_of,$(wildcard tests/support/fake_driver/*.c))
	$(call step,LINK)
	$(Q)$(LINK) -shared -Wl,-soname,$(@F) $^ -o $@

# The toolkit's cuda.h and nvrtc.h, if there is one.
$(BUILD)/obj/tests/cuda/test_abi.o $(BUILD)/obj/tests/compiler/test_abi.o: \
	private GEOK_CFLAGS += -isystem "$(or $(CUDA_HOME),$(CUDA_PATH),/usr/local/cuda)/include"

# tests/jit/test_warm.c counts these calls.
TEST_LDFLAGS += $(foreach name,malloc calloc realloc strdup vsnprintf snprintf uv_mutex_lock \
	geok_sha256_add,-Wl,--wrap=$(name))

# tests/jit/test_fork.c makes this one fail, and has tests that no sanitizer can run.
TEST_LDFLAGS += -Wl,--wrap=uv_thread_create_ex
$(BUILD)/obj/tests/jit/test_fork.o: private GEOK_CFLAGS += $(if $(SANITIZE),-DSANITIZED)

# make check-kernels     compiles every kernel for every target, and fails on an sm_90a kernel that
#                        spills or that ptxas slowed. ARGS="--only rmsnorm --arch 90 -v" narrows it.
# make check-compilers   compiles every kernel with the oldest NVRTC, the one that `make setup`
#                        fetches and the newest, from NVIDIA's wheels, and with nvcc.

CHECK_KERNELS = $(BUILD)/obj/check_kernels --jobs $(shell nproc | awk '{print $$1 < 64 ? $$1 : 64}')
WHEELS := build/wheels

# The programs in tools/ that are not installed.
$(BUILD)/obj/check_kernels $(BUILD)/obj/find_compiler: $(BUILD)/obj/%: \
		$(BUILD)/obj/tools/%.o $(TOOL_LIB) $(STATIC_LIB)
	$(call step,LINK)
	$(Q)$(LINK) $^ $(GEOK_LIBS) -o $@

.PHONY: check-kernels check-compilers
check-kernels: $(BUILD)/obj/check_kernels
	$(CHECK_KERNELS) $(ARGS)

$(WHEELS)/nvrtc-%:
	@tools/fetch-nvrtc.sh $* $@

# sm_90a's set holds every kernel. Each NVRTC also builds one other target, as the portable kernels
# have branches that sm_90a leaves out. Another compiler may allot registers otherwise: --lenient.
check-compilers: $(BUILD)/obj/check_kernels $(addprefix $(WHEELS)/nvrtc-,12.4 12.9 13)
	GEOK_NVRTC=$(WHEELS)/nvrtc-12.4/libnvrtc.so.12 $(CHECK_KERNELS) --lenient --arch 80,90 $(ARGS)
	GEOK_NVRTC=$(WHEELS)/nvrtc-12.9/libnvrtc.so.12 $(CHECK_KERNELS) --lenient --arch 90,120 $(ARGS)
	GEOK_NVRTC=$(WHEELS)/nvrtc-13/libnvrtc.so.13 $(CHECK_KERNELS) --lenient --arch 90,100 $(ARGS)
	GEOK_COMPILER=nvcc $(CHECK_KERNELS) --lenient --arch 90 $(ARGS)

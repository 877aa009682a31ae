# make setup   installs the missing system packages and, if geok then finds no compiler, NVRTC 12.9
# make demo    runs examples/rmsnorm.c twice, with cache/ as its cache

SETUP = CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' tools/setup.sh
# geok looks for it in lib/geok, beside its own library or the folder of its program.
FETCHED_NVRTC := build/lib/geok
# The question is what the machine has, whatever this shell's settings say.
FIND_COMPILER = GEOK_COMPILER= GEOK_NVRTC= GEOK_NVCC= $(BUILD)/obj/find_compiler

.PHONY: setup setup-packages share-nvrtc demo

prerequisites:
	@$(SETUP) check build

test-prerequisites:
	@$(SETUP) check test

setup-packages:
	@$(SETUP) install

setup: $(BUILD)/obj/find_compiler | setup-packages share-nvrtc
	@$(FIND_COMPILER) 2>/dev/null || { echo 'setup: no CUDA compiler that works was found' && \
		$(SETUP) install fetch && tools/fetch-nvrtc.sh 12.9 $(FETCHED_NVRTC) && \
		$(share_nvrtc) && $(FIND_COMPILER); }

# Every other BUILD folder links to the one download.
share_nvrtc = { [ ! -d $(FETCHED_NVRTC) ] || [ -e $(BUILD)/lib/geok ] || \
	{ mkdir -p $(BUILD)/lib && ln -sfn "$$PWD/$(FETCHED_NVRTC)" $(BUILD)/lib/geok; }; }
share-nvrtc:
	@$(share_nvrtc)
$(STATIC_LIB) $(SHARED_LIB): | share-nvrtc

# With `setup` among the goals, the others wait for what they need of it, also under -j.
ifneq ($(filter setup,$(MAKECMDGOALS)),)
prerequisites test-prerequisites: | setup-packages
$(filter-out setup clean,$(MAKECMDGOALS)): | setup
endif

demo: $(BUILD)/examples/rmsnorm
	@echo '== A first process'
	@GEOK_CACHE_DIR="$$PWD/cache" $<
	@echo '== A second process, with the same cache'
	@GEOK_CACHE_DIR="$$PWD/cache" $<

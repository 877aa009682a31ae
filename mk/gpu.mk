# make test-memcheck    the GPU suites under compute-sanitizer; ARGS="ops/rmsnorm" picks some
# make test-racecheck
# make gpu-kit          what tools/gpu-check.sh needs on a Hopper machine that cannot build geok

.PHONY: test-memcheck test-racecheck gpu-kit
test-memcheck test-racecheck: test-%: test-programs
	SUITES='$(ARGS)' STAGE_SECONDS="$${STAGE_SECONDS:-0}" \
		tools/gpu-check.sh $(BUILD) $(BUILD)/gpu-check $*

KIT := $(BUILD)/gpu-kit
# Its cache holds the ops' kernels and those that the GPU suites and the examples bring.
KIT_CACHE := GEOK_CACHE_DIR='$(abspath $(KIT))/cache' GEOK_CACHE_PATH= GEOK_LOG=warning

# Wheels that were added to the kit stay, and so do its cubins.
gpu-kit: test-programs wheel
	rm -rf $(addprefix $(KIT)/,bin lib tests examples wheels/geok_kernels-*)
	mkdir -p $(addprefix $(KIT)/,bin lib tests examples wheels)
	cp $(TOOLS) $(KIT)/bin
	cp $(EXAMPLES) $(KIT)/examples
	cp $(TEST_RUNNER) $(KIT)/tests
	cp $(SHARED_LIB) $(KIT)/lib/$(SONAME)
	ldd $(TEST_RUNNER) | awk '/lib(uv|check|subunit)\./ {print $$3}' | xargs -r cp -t $(KIT)/lib
	strip --strip-debug $(addprefix $(KIT)/,bin/* lib/* tests/* examples/*)
	cp $(PYTHON_BUILD)/dist/*.whl $(KIT)/wheels
	$(KIT_CACHE) $(BUILD)/bin/geok_precompile --arch 90
	$(KIT_CACHE) $(BUILD)/examples/own_kernel 90
	$(KIT_CACHE) CK_RUN_CASE=its_kernels_compile $(TEST_RUNNER) --host
	chmod -R go+rX,go-w $(KIT)

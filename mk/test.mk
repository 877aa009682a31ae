# The Check suites. Each tests/<folder>/test_<name>.c is the suite "<folder>/<name>", and all are
# linked into one runner with the other C files in those folders.

SUITE_SOURCES := $(sort $(wildcard tests/*/test_*.c))
TEST_SOURCES := $(filter-out tests/fuzz/% tests/install/%,$(wildcard tests/*/*.c))
TEST_RUNNER := $(BUILD)/tests/geok_tests

# The runner, and whatever else the suites run or load. Other files in mk/ add to it.
.PHONY: test test-programs test-prerequisites
test-programs: $(TEST_RUNNER) $(TOOLS) $(SHARED_LIB) $(EXAMPLES)

test: test-programs
	$(TEST_RUNNER) $(ARGS)

suite_entry = X($(notdir $(patsubst %/,%,$(dir $(1)))),$(patsubst test_%.c,%,$(notdir $(1))))
$(BUILD)/gen/suite_list.h: FORCE
	@mkdir -p $(@D) && echo '#define TEST_SUITES(X) $(foreach s,$(SUITE_SOURCES),$(call suite_entry,$(s)))' >$@.new && $(update)

$(call objects_of,$(TEST_SOURCES)): | $(BUILD)/gen/suite_list.h test-prerequisites

# TEST_LDFLAGS lets a suite wrap a library call to inject a fault.
$(TEST_RUNNER): $(call objects_of,$(TEST_SOURCES)) $(TOOL_LIB) $(STATIC_LIB)
	$(call step,LINK)
	$(Q)$(LINK) $(TEST_LDFLAGS) $^ $(call package_flags,--libs check) $(GEOK_LIBS) -o $@

# libFuzzer targets for the parsers, under ASan and UBSan. They need clang and its runtime.
#
# make fuzz         runs each for FUZZ_SECONDS, and keeps what it learns in build/fuzz
# make fuzz-quick   runs each a fixed number of times from a fixed seed, for CI
#
# An input that fails is saved as build/fuzz/<target>-crash-*; the target replays a file given to it.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
QUICK_RUNS := 300000
FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZED_SOURCES := src/cache/entry.c $(addprefix src/core/,error.c recipe.c size.c target.c)

seed_entry = cp tests/cache/format1/v1/*/*/*.geok $(1)
seed_targets = printf '8.0;8.6 9.0+PTX,SM_90a compute_120-real all' >$(1)/list
seed_size = printf '1.5 GiB' >$(1)/fraction && printf '9223372036854775807' >$(1)/largest
run_fuzzer = mkdir -p $(1) && $(call seed_$*,$(1)) && $< -artifact_prefix=$<- $(2) $(1)

$(addprefix $(BUILD)/fuzz/,$(FUZZERS)): $(BUILD)/fuzz/%: tests/fuzz/%.c tests/fuzz/fuzz.h \
		$(FUZZED_SOURCES) $(wildcard src/cache/*.h src/core/*.h) | prerequisites
	$(call step,CC)
	$(Q)$(FUZZ_CC) -std=c11 -O1 -g -Wall -Wextra $(if $(WERROR),-Werror) $(GEOK_CPPFLAGS) \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all $(filter %.c,$^) $(GEOK_LIBS) -o $@

.PHONY: fuzz fuzz-quick
fuzz: $(addprefix fuzz-,$(FUZZERS))
fuzz-quick: $(addprefix fuzz-quick-,$(FUZZERS))

$(addprefix fuzz-,$(FUZZERS)): fuzz-%: $(BUILD)/fuzz/% FORCE
	$(call run_fuzzer,$<-corpus,-max_total_time=$(FUZZ_SECONDS))

$(addprefix fuzz-quick-,$(FUZZERS)): fuzz-quick-%: $(BUILD)/fuzz/% FORCE
	@rm -rf $<-seeds && $(call run_fuzzer,$<-seeds,-seed=1 -runs=$(QUICK_RUNS)) 2>$<.log || \
		{ cat $<.log; exit 1; }
	@echo "fuzz $*: $(QUICK_RUNS) runs passed"

# clang-format and clang-tidy. FILES="a.c b.h" narrows any of these targets.

FILES ?= $(shell find $(wildcard include src kernel_src tools tests examples python) \
	-name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
# The Python binding is tidied with its own include paths, in python.mk.
TIDY_TARGETS := $(addprefix tidy/,$(filter-out python/%,$(filter %.c,$(FILES))))

.PHONY: format lint check-format $(TIDY_TARGETS)
lint: check-format $(TIDY_TARGETS)

format:
	clang-format -i $(FILES)

check-format:
	@clang-format --dry-run --Werror $(FILES)

$(TIDY_TARGETS): tidy/%: $(GENERATED_HEADERS) $(BUILD)/gen/suite_list.h
	@clang-tidy --quiet $* -- -std=c11 $(GEOK_CPPFLAGS) $(TIDY_FLAGS) -fno-caret-diagnostics

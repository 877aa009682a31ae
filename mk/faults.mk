# The calls that tests/support/faults.c stands in front of.

WRAPPED_CALLS := open close pread write fsync rename unlink mkdir rmdir stat fstat faccessat futimens \
	opendir readdir flock
TEST_LDFLAGS += $(foreach name,$(WRAPPED_CALLS),-Xlinker --wrap=$(name))

# make            the libraries and tools, in build/lib and build/bin
# make setup      install what is missing (the only target that does)
# make demo       build and run the first example
# make test       the Check suites; ARGS="ops/rmsnorm" picks some
# make install    honours PREFIX and DESTDIR
#
# BUILD=dir moves the output, SANITIZE=address,undefined or thread instruments it, and WERROR=1 makes
# warnings fatal. The files in mk/ hold the other targets.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

version_part = $(shell sed -n 's/^.define GEOK_VERSION_$(1) //p' include/geok/base.h)
VERSION := $(call version_part,MAJOR).$(call version_part,MINOR).$(call version_part,PATCH)
# Programs built against any release keep working, so the soname never changes.
SONAME := libgeok.so.0

# pkg-config is asked when a recipe runs, since `make setup test` may install it first.
package_flags = $$($(PKG_CONFIG) $(1) 2>/dev/null)
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
GEOK_CPPFLAGS = -D_GNU_SOURCE -Iinclude -Isrc -Ikernel_src -I$(BUILD)/gen -Itools -Itests \
	$(call package_flags,--cflags libuv zlib) $(CPPFLAGS)
GEOK_CFLAGS = -std=c11 -fPIC -fvisibility=hidden -pthread -Wall -Wextra -Wshadow -Wformat=2 \
	-Wno-format-nonliteral -Wstrict-prototypes -Wvla $(if $(WERROR),-Werror) $(SANITIZE_FLAGS) $(CFLAGS)
GEOK_LIBS = $(call package_flags,--libs libuv zlib) -ldl -lm
LINK = $(CC) $(GEOK_CFLAGS) $(LDFLAGS)

sources_in = $(sort $(wildcard $(addsuffix /*.c,$(1)) $(addsuffix /*/*.c,$(1))))
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# Replaces $@ with $@.new if they differ, so that what depends on it is not rebuilt for nothing.
update = cmp -s $@.new $@ && rm $@.new || mv $@.new $@
# Announces a step in a word or two; V=1 shows the commands instead.
step = @mkdir -p $(@D) $(if $(V),,&& printf '  %-5s %s\n' $(1) $@)
Q := $(if $(V),,@)

OPS := $(sort $(basename $(notdir $(wildcard src/ops/*.c))))
KERNELS := $(sort $(patsubst kernel_src/%,%,$(wildcard kernel_src/*.cu kernel_src/*/*.cu)))
GENERATED_HEADERS := $(BUILD)/gen/op_list.h $(BUILD)/gen/programs.h
LIB_OBJECTS := $(call objects_of,$(call sources_in,src/*)) $(BUILD)/gen/programs.o
STATIC_LIB := $(BUILD)/lib/libgeok.a
SHARED_LIB := $(BUILD)/lib/libgeok.so.$(VERSION)

# Each tools/geok_*.c is a program. The folders beside them are shared by the tools and the tests.
TOOLS := $(patsubst tools/%.c,$(BUILD)/bin/%,$(wildcard tools/geok_*.c))
TOOL_LIB := $(BUILD)/obj/libtools.a
EXAMPLES := $(patsubst examples/%.c,$(BUILD)/examples/%,$(wildcard examples/*.c))

.PHONY: all libs examples clean prerequisites FORCE
all: libs $(TOOLS)
libs: $(STATIC_LIB) $(SHARED_LIB)
examples: $(EXAMPLES)

clean:
	rm -rf $(BUILD)

# Everything is rebuilt when the compiler or its flags change.
$(BUILD)/gen/flags: FORCE | prerequisites
	@mkdir -p $(@D) && echo '$(subst ','\'',$(CC) $(GEOK_CPPFLAGS) $(GEOK_CFLAGS) $(LDFLAGS))' >$@.new && $(update)

# The lists of files, so that removing one relinks.
$(BUILD)/gen/files: FORCE
	@mkdir -p $(@D) && echo $(LIB_OBJECTS) $(KERNELS) $(call sources_in,tools tests) >$@.new && $(update)

$(BUILD)/gen/op_list.h: FORCE
	@mkdir -p $(@D) && echo '#define GEOK_OPS(X) $(foreach op,$(OPS),X($(op)))' >$@.new && $(update)

# The embedder runs on the build machine, so a cross build names its compiler in BUILD_CC.
BUILD_CC ?= $(CC)
$(BUILD)/gen/embed: tools/embed.c | prerequisites
	$(call step,CC)
	$(Q)$(BUILD_CC) -std=c11 -O1 -Wall -Wextra $(if $(WERROR),-Werror) $< -o $@

$(BUILD)/gen/programs.h: $(BUILD)/gen/embed FORCE
	@$< header kernel_src $(KERNELS) >$@.new && { $(update); }

$(BUILD)/gen/programs.c: $(BUILD)/gen/embed FORCE
	@$< source kernel_src $(KERNELS) >$@.new && { $(update); }

$(BUILD)/gen/programs.o: $(BUILD)/gen/programs.c $(BUILD)/gen/flags
	$(call step,CC)
	$(Q)$(CC) $(GEOK_CPPFLAGS) $(GEOK_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.c $(BUILD)/gen/flags | $(GENERATED_HEADERS)
	$(call step,CC)
	$(Q)$(CC) $(GEOK_CPPFLAGS) $(GEOK_CFLAGS) -MMD -MP -c $< -o $@

# `q` and not `r`: files in different folders share names.
$(STATIC_LIB): $(LIB_OBJECTS) $(BUILD)/gen/files
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

$(TOOL_LIB): $(call objects_of,$(wildcard tools/*/*.c)) $(BUILD)/gen/files
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

# nodelete: geok's fork handlers and loaded kernels outlive a dlclose().
$(SHARED_LIB): $(LIB_OBJECTS) src/exports.map $(BUILD)/gen/files
	$(call step,LINK)
	$(Q)$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=src/exports.map,-z,nodelete \
		$(filter %.o,$^) $(GEOK_LIBS) -o $@
	$(Q)ln -sf $(@F) $(@D)/$(SONAME) && ln -sf $(SONAME) $(@D)/libgeok.so

$(BUILD)/bin/%: $(BUILD)/obj/tools/%.o $(TOOL_LIB) $(STATIC_LIB)
	$(call step,LINK)
	$(Q)$(LINK) $^ $(GEOK_LIBS) -o $@

# Examples see the public headers and the shared library alone, as a user's program does.
$(BUILD)/examples/%: examples/%.c $(wildcard include/geok/*.h examples/*.h) $(SHARED_LIB)
	$(call step,CC)
	$(Q)$(LINK) -Iinclude $< -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lgeok -ldl -lm -o $@

include $(sort $(wildcard mk/*.mk))
-include $(wildcard $(BUILD)/gen/*.d $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)

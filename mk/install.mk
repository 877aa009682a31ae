# make install        honours PREFIX and DESTDIR, and BINDIR, LIBDIR and INCLUDEDIR
# make test-install   builds and runs programs against a staged installation; tests/install/run.sh

PREFIX ?= /usr/local
# As a shell would, since `make PREFIX=~/x` under sh, zsh or fish leaves the tilde in.
prefix_dir = $(if $(filter ~ ~/%,$(firstword $(PREFIX))),$(HOME)$(shell echo '$(PREFIX)' | cut -c 2-),$(PREFIX))
BINDIR ?= $(prefix_dir)/bin
LIBDIR ?= $(prefix_dir)/lib
INCLUDEDIR ?= $(prefix_dir)/include

staged_lib = $(DESTDIR)$(LIBDIR)
# Installs mk/install/$(1).in into the folder $(2) of LIBDIR.
install_template = install -d "$(staged_lib)/$(2)" && sed \
	-e 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|' \
	-e "s|@INCLUDEDIR@|$$(realpath -ms --relative-to="$(LIBDIR)" "$(INCLUDEDIR)")|" \
	-e "s|@LIBS@|$$(echo $(GEOK_LIBS) -pthread)|" \
	mk/install/$(1).in >"$(staged_lib)/$(2)/$(1)" && chmod 644 "$(staged_lib)/$(2)/$(1)"

.PHONY: install test-install
install: all
	$(Q)install -d "$(DESTDIR)$(BINDIR)" "$(staged_lib)" "$(DESTDIR)$(INCLUDEDIR)/geok"
	$(Q)install -m 644 include/geok/*.h "$(DESTDIR)$(INCLUDEDIR)/geok"
	$(Q)install -m 755 $(TOOLS) "$(DESTDIR)$(BINDIR)"
	$(Q)install -m 644 $(STATIC_LIB) "$(staged_lib)"
	$(Q)install -m 755 $(SHARED_LIB) "$(staged_lib)"
	$(Q)ln -sf $(notdir $(SHARED_LIB)) "$(staged_lib)/$(SONAME)"
	$(Q)ln -sf $(SONAME) "$(staged_lib)/libgeok.so"
	$(Q)$(call install_template,geok.pc,pkgconfig)
	$(Q)$(call install_template,geokConfig.cmake,cmake/geok)
	$(Q)$(call install_template,geokConfigVersion.cmake,cmake/geok)
	$(Q)[ ! -d $(FETCHED_NVRTC) ] || \
		{ install -d "$(staged_lib)/geok" && install -m 644 $(FETCHED_NVRTC)/* "$(staged_lib)/geok"; }
	$(Q)[ -n "$(DESTDIR)" ] || [ "$$(id -u)" != 0 ] || ldconfig || true
	@echo "Installed geok $(VERSION) in $(DESTDIR)$(prefix_dir)"

test-install: all
	+MAKE='$(MAKE)' CC='$(CC)' CXX='$(CXX)' BUILD='$(BUILD)' tests/install/run.sh

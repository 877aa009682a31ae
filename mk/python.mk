# make wheel         the Python wheel, in build/python/dist
# make test-python   installs that wheel and runs pytest on it; ARGS="-k rmsnorm" picks tests
# make lint-python   ruff, mypy, and the compiler's warnings and clang-tidy on the extension
#
# They make a virtual environment in build/python/venv from $(PYTHON), and the last two fill it from
# python/tests/requirements.txt. TEST_PYTHON=path names an interpreter that has those packages
# already; nothing is installed into it.

PYTHON ?= python3
PYTHON_BUILD := $(BUILD)/python
PYTHON_VENV := $(PYTHON_BUILD)/venv
PYTHON_SITE := $(abspath $(PYTHON_BUILD)/site)
EXTENSION_SOURCES := $(wildcard python/native/*.c)

ifndef TEST_PYTHON
TEST_PYTHON := $(PYTHON_VENV)/bin/python
wheel: $(PYTHON_VENV)/created
test-python lint-python: $(PYTHON_VENV)/filled
endif
PIP = $(TEST_PYTHON) -m pip --disable-pip-version-check --quiet

$(PYTHON_VENV)/created:
	$(PYTHON) -m venv $(@D)
	@touch $@

$(PYTHON_VENV)/filled: python/tests/requirements.txt $(PYTHON_VENV)/created
	$(PIP) install --no-compile -r $<
	@touch $@

.PHONY: wheel test-python lint-python
wheel:
	rm -rf $(PYTHON_BUILD)/dist build/python/wheel/lib.*
	$(PIP) wheel --no-deps --wheel-dir $(PYTHON_BUILD)/dist .

# The wheel is not installed beside torch here, so PATH is what leads geok to torch's NVRTC.
test-python: wheel
	rm -rf '$(PYTHON_SITE)'
	$(PIP) install --no-deps --target '$(PYTHON_SITE)' $(PYTHON_BUILD)/dist/*.whl
	PYTHONPATH='$(PYTHON_SITE)' PATH="$(abspath $(dir $(TEST_PYTHON))):$$PATH" \
		$(TEST_PYTHON) -m pytest $(ARGS)

EXTENSION_FLAGS = -Iinclude \
	-isystem "$$($(TEST_PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')"

lint-python:
	$(TEST_PYTHON) -m ruff check .
	$(TEST_PYTHON) -m ruff format --check .
	$(TEST_PYTHON) -m mypy --cache-dir $(PYTHON_BUILD)/mypy
	$(CC) $(GEOK_CFLAGS) -Werror -fsyntax-only $(EXTENSION_FLAGS) $(EXTENSION_SOURCES)
	clang-tidy --quiet $(EXTENSION_SOURCES) -- -std=c11 $(EXTENSION_FLAGS) -fno-caret-diagnostics

PYTHON ?= python3
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
INSTALLED := .venv/installed
TORCH := $(shell grep -o 'torch==[0-9.]*' pyproject.toml)

.PHONY: demo test lint install micropython

demo: $(INSTALLED)
	$(BIN)/flycube run demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

# The firmware's tests run on MicroPython 1.18, which CircuitPython 8.2 is based on.
micropython: .tools/bin/micropython

.tools/bin/micropython:
	micromamba create -y -p "$(CURDIR)/.tools" -c conda-forge micropython=1.18

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "FLyCube needs Python 3.11 or newer: make PYTHON=python3.11 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .venv

# On Linux, PyPI's torch is a CUDA build of several GB. Prefer a wheel that is already on
# this computer, then PyTorch's CPU index. If neither has it, the last line takes PyPI's.
$(INSTALLED): pyproject.toml | $(BIN)/python
	@$(BIN)/pip install -q --no-deps --no-index $(TORCH) 2>/dev/null || \
		$(BIN)/pip install --no-deps --retries 0 --timeout 10 --index-url $(TORCH_CPU_INDEX) $(TORCH) || \
		echo "No CPU build of torch is within reach, so PyPI's build will be installed."
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@

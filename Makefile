PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow lint bench accuracy setup

demo: .venv/installed
	$(BIN)/twinwatch demo

test: setup
	$(BIN)/pytest --numprocesses 2

test-slow: setup
	$(BIN)/pytest -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd build/linked && ../../$(BIN)/lint-imports ../../pyproject.toml

bench: setup
	$(BIN)/python -m benchmarks.speed $(ONLY)

accuracy: setup
	$(BIN)/python -m benchmarks.accuracy $(ONLY)

setup: .venv/developing build/linked

# mypy and import-linter read folders, not setuptools' mapping, so they get the package as installed.
build/linked:
	mkdir -p $@/twinwatch
	ln -s $(addprefix ../../../,$(wildcard twinwatch/*.py) hybrid jobs storage) $@/twinwatch

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# These peers cap SciPy below the version that users get, and work without the cap.
.venv/developing: .venv/installed
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps dowhy lingam pygam semopy psy causal-learn
	touch $@

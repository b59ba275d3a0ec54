PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
# Many tests start processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench chaos temporal

demo: .venv/.base
	@$(BIN)/sayso demo

test: .venv/.test lint
	@scripts/install-test-programs
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal -rsfE --quiet --durations 15

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

bench: .venv/.bench
	@scripts/install-test-programs
	$(BIN)/python -m benchmarks $(ONLY)

chaos: .venv/.test
	@scripts/install-test-programs
	$(BIN)/python -m tests.chaos

temporal: .venv/.test
	@test -x .venv/temporal/bin/temporal || \
		micromamba create --yes --quiet --prefix .venv/temporal --channel conda-forge temporalio-cli
	PATH="$(CURDIR)/.venv/temporal/bin:$$PATH" $(BIN)/pytest --quiet tests/examples/on_temporal.py

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sayso needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable '.[$*]'
	@touch $@

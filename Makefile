PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
# The commit of release 0.1.0.
RELEASE := 9b553de2bd436d76bcce403cb0e86ee3b35899ef
# Many tests start processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench chaos pgbouncer bounds temporal upgrade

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

pgbouncer: .venv/.test
	@scripts/install-test-programs
	SAYSO_TEST_PGBOUNCER=1 $(BIN)/pytest --quiet -k postgres $(or $(ONLY),tests/store)

# The frameworks need newer libraries than sayso does, so the adapters' tests are left out.
bounds: | $(BIN)/uv
	@scripts/install-test-programs
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/bounds
	$(BIN)/uv pip compile --quiet pyproject.toml --resolution lowest-direct --no-deps \
		$(addprefix --extra ,apprise oidc postgres slack sql) > .venv/bounds/lowest.txt
	sed 's/^psycopg=/psycopg[binary]=/; s/^pwdlib=/pwdlib[argon2]=/' .venv/bounds/lowest.txt > .venv/bounds/pins.txt
	$(BIN)/uv pip install --quiet --python .venv/bounds --override .venv/bounds/pins.txt --editable '.[test]'
	.venv/bounds/bin/pytest --quiet $(or $(ONLY),$(addprefix tests/,agent cli client core notify policy server service store))

temporal: .venv/.test
	@test -x .venv/temporal/bin/temporal || \
		micromamba create --yes --quiet --prefix .venv/temporal --channel conda-forge temporalio-cli
	PATH="$(CURDIR)/.venv/temporal/bin:$$PATH" $(BIN)/pytest --quiet tests/examples/on_temporal.py

upgrade: .venv/.test .venv/release/bin/sayso
	@scripts/install-test-programs
	$(BIN)/pytest --quiet tests/upgrade/from_release.py

# This needs the history, so in a shallow clone run `git fetch --unshallow` first.
.venv/release/bin/sayso: | $(BIN)/uv
	git archive --output .venv/sayso-release.tar.gz --prefix sayso/ $(RELEASE)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/release
	git show $(RELEASE):constraints.txt > .venv/release/constraints.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/release \
		--constraint .venv/release/constraints.txt '.venv/sayso-release.tar.gz[postgres]'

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

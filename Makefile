PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint

demo: .venv/installed
	$(BIN)/radloop up --demo --data-dir .demo

# One thread for each process: the networks in tests are too small to share out.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist worksteal

# The demo, every recipe on separate workers, and studies on the real radiographs in RADLOOP_SAMPLE_DATA.
test-slow: .venv/installed
	$(BIN)/pytest -m slow -s

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# Secrets for docker-compose.yml. It has no prerequisites, so it is never overwritten.
.env:
	umask 077; $(PYTHON) -c "import secrets; [print(f'{name}={secrets.token_hex(32)}') for name in \
	('RADLOOP_SECRET_KEY', 'POSTGRES_PASSWORD', 'REDIS_PASSWORD', 'S3_SECRET_KEY')]" > $@

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-services test-slow lint

demo: .venv/installed
	$(BIN)/radloop up --demo --data-dir .demo

# One thread for each process: the networks in tests are too small to share out.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test: .venv/installed
	$(PYTEST)

# With other programs: Chromium, nginx, Postgres, Redis, MinIO, dcmtk, Orthanc, and radloop's own processes.
test-services: .venv/installed
	$(PYTEST) -m "services and not slow"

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

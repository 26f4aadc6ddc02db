PYTHON ?= python3
BIN := .venv/bin
RUNTIME := build/runtime
DEVICE ?= cuda
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14

.PHONY: install install-dev demo docs site test test-runtime check-gpu test-versions test-in lint

install: .venv/.installed

install-dev: .venv/.installed-dev $(RUNTIME)/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(RUNTIME)/.installed: runtime/pyproject.toml
	$(PYTHON) -m venv --clear $(RUNTIME)
	$(RUNTIME)/bin/python -m pip install --quiet ./runtime
	touch $@

demo: .venv/.installed
	$(BIN)/unseen compare rotated-mnist --methods erm,poem,dir-warp --holdout 0 --seeds 1 \
		--steps 1000 --out runs/demo

docs: .venv/.installed
	$(BIN)/python docs/option_tables.py

# The manual as a web site, in build/site. Any warning, such as a broken link, fails it.
site: .venv/.installed-dev
	$(BIN)/mkdocs build --strict --site-dir build/site

test: .venv/.installed-dev
	$(BIN)/python -m compileall -q src  # for the many processes that the tests start
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --quiet --durations 15
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --quiet -rs tests/devices --device simulated

# What a site installs, in an environment of its own, on models that the full install has trained.
test-runtime: install-dev
	$(RUNTIME)/bin/python -m pip install --quiet --no-deps --force-reinstall ./runtime
	UNSEEN_TEST_RUNTIME=$(RUNTIME) $(BIN)/pytest --quiet tests/runtime

# On a machine with a GPU. It needs no data and downloads nothing.
check-gpu: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 4 --quiet tests/devices --device $(DEVICE)
	$(BIN)/python benchmarks/run.py gpu --device $(DEVICE) --weights random

# The tests with the lowest dependencies that pyproject.toml allows, then with the newest Python.
test-versions: .venv/.installed-dev
	$(MAKE) test-in VENV=build/lowest VERSION=$(OLDEST_PYTHON) RESOLUTION=lowest-direct
	$(MAKE) test-in VENV=build/newest VERSION=$(NEWEST_PYTHON) RESOLUTION=highest

test-in:
	$(BIN)/uv venv --quiet --clear --python $(VERSION) $(VENV)
	$(BIN)/uv pip install --quiet --python $(VENV) --resolution $(RESOLUTION) \
		--compile-bytecode --editable ".[dev]"
	$(MAKE) test BIN=$(VENV)/bin --old-file .venv/.installed-dev

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

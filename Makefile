PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo docs test lint

install: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/.installed
	$(BIN)/unseen compare rotated-mnist --methods erm,poem,dir-warp --holdout 0 --seeds 1 \
		--steps 1000 --out runs/demo

docs: .venv/.installed
	$(BIN)/python docs/option_tables.py

test: .venv/.installed-dev
	$(BIN)/python -m compileall -q src  # for the many processes that the tests start
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --quiet --durations 15

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

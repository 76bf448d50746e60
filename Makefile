PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo quick test lint

install: .venv/installed

demo: .venv/installed
	$(BIN)/harness run --suite demo

quick: .venv/installed
	$(BIN)/pytest --quick --numprocesses 2 --dist loadfile

# xdist would run the files with the fewest tests last, and those are the slowest.
test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# PyTorch Geometric Temporal, for the parity tests, goes in without its requirements: two need a compiler.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps torch-geometric-temporal
	touch $@

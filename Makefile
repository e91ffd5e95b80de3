PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/runtime
	$(BIN)/prmonitor demo

test: .venv/development
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/development
	$(BIN)/python -m benchmarks $(ONLY)

.venv/runtime: pyproject.toml requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/development: .venv/runtime
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	touch $@

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint soak bench image generate

demo: .venv/runtime
	$(BIN)/prmonitor demo

test: .venv/development
	$(BIN)/pytest -n 3 --dist loadfile

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: .venv/spark
	PRMONITOR_TEST_FULL=1 $(BIN)/pytest tests/state/test_durability.py -k kills_and_broker
	HYPOTHESIS_PROFILE=fuzz $(BIN)/pytest -n 2 tests/decode tests/config
	$(BIN)/pytest tests/spark/long_run.py

# ONLY="counting join" picks from benchmarks/bench_*.py.
bench: .venv/spark
	$(BIN)/python -m benchmarks $(ONLY)

image:
	deploy/check-image.sh

generate: .venv/runtime
	PATH="$(CURDIR)/$(BIN):$$PATH" deploy/generate.sh

.venv/runtime: pyproject.toml requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --constraint requirements-dev.txt --editable .
	touch $@

.venv/development: .venv/runtime
	$(INSTALL) --requirement requirements-dev.txt
	touch $@

# Apart, since it is a download of some 450 MB. Without it, Spark's tests skip.
.venv/spark: .venv/development
	$(INSTALL) pyspark==4.3.0
	touch $@

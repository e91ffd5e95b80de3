PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
INSTALL := $(PIP) install
LOWEST := .venv/lowest
SPARK := 4.3.0
BIOME := 2.6.9

.PHONY: demo test lint soak lowest bench image generate

demo: .venv/runtime
	$(BIN)/prmonitor demo

test: .venv/development
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(if $(CI),,-m "not slow")

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	npx --yes --prefer-offline @biomejs/biome@$(BIOME) lint --error-on-warnings

soak: .venv/spark lowest
	$(BIN)/pytest -n 2 --dist loadfile -m slow
	PRMONITOR_TEST_FULL=1 PRMONITOR_TEST_KILLS=200 $(BIN)/pytest tests/state/test_durability.py \
	  tests/daemon/test_memory.py tests/sources/test_kafka_access.py
	HYPOTHESIS_PROFILE=fuzz $(BIN)/pytest -n 2 tests/test_everything.py tests/decode tests/config
	$(BIN)/pytest tests/spark/long_run.py

# The tests, with each dependency at the lowest version that pyproject.toml allows.
lowest: .venv/spark-wheel
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) -m tests.support.lowest > $(LOWEST)/requirements.txt
	$(LOWEST)/bin/pip install --quiet --find-links .venv/wheels -r $(LOWEST)/requirements.txt -e .
	$(LOWEST)/bin/pytest -n 3 --dist loadfile --no-loadscope-reorder

# ONLY="counting join" picks from benchmarks/bench_*.py. QUICK=1 gives the speed ratios alone.
bench: .venv/spark
	$(BIN)/python -m benchmarks $(if $(QUICK),ratios,$(ONLY))

image:
	deploy/check-image.sh

generate: .venv/runtime
	PATH="$(CURDIR)/$(BIN):$$PATH" deploy/generate.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(INSTALL) --constraint requirements-dev.txt --editable .
	touch $@

.venv/development: .venv/runtime
	$(INSTALL) --requirement requirements-dev.txt
	touch $@

# Apart, since it is a download of some 450 MB. Without it, Spark's tests skip.
.venv/spark: .venv/development .venv/spark-wheel
	$(INSTALL) .venv/wheels/pyspark-$(SPARK)-*.whl
	touch $@

# Building it takes as long as all other installs, and `make -j` does the two at once.
.venv/spark-wheel: | $(BIN)/python
	$(PIP) wheel --no-deps --wheel-dir .venv/wheels pyspark==$(SPARK)
	touch $@

PYTHON ?= python3
BIN := .venv/bin
# Expanded when a recipe runs, which is after `setup` may have installed a Java there.
JAVA = $(shell test -x .java/lib/jvm/bin/java && echo 'JAVA_HOME="$(CURDIR)/.java/lib/jvm"')
# The processes share one engine, and together keep two cores busy.
TOGETHER := -n 3 --dist loadgroup --no-loadscope-reorder

export DBT_SEND_ANONYMOUS_USAGE_STATS := false

LONG_PARTS := long-conformance long-wide long-simulation long-session long-thrift long-connect

.PHONY: demo test test-unit test-long $(LONG_PARTS) docs lint bench setup constraints

demo: setup
	@$(JAVA) $(BIN)/python -m scripts.demo

test: lint
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(BIN)/pytest $(TOGETHER)

test-unit: .venv/installed
	$(BIN)/pytest tests/unit -n 2

docs: .venv/installed
	$(BIN)/python -m scripts.config_reference

test-long: $(LONG_PARTS)

long-conformance: setup
	$(JAVA) $(BIN)/pytest -m long tests/conformance -n 3 --dist loadscope

long-wide: setup
	@sh scripts/ensure_chromium.sh
	@sh scripts/ensure_minio.sh
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[long]'
	$(JAVA) $(BIN)/pytest -m long tests/functional tests/unit $(TOGETHER)

long-simulation: setup
	$(JAVA) $(BIN)/pytest -m long tests/simulation -n 2

long-session long-thrift: THROUGH := --through-dbt
long-session long-thrift long-connect: setup
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(BIN)/pytest tests/functional $(TOGETHER) --method $(@:long-%=%) --skip-usual $(THROUGH)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python scripts/lint_imports.py

bench: setup
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(BIN)/python -m benchmarks.refresh_against_rebuild
	$(JAVA) $(BIN)/python -m benchmarks.refresh_against_rebuild --scale 5 --first-builds 1
	$(JAVA) $(BIN)/python -m benchmarks.tpch_queries
	$(JAVA) $(BIN)/python -m benchmarks.rebuilt_source
	$(JAVA) $(BIN)/python -m benchmarks.change_sizes --scale 0.3
	$(JAVA) $(BIN)/python -m benchmarks.idle_models
	$(JAVA) $(BIN)/python -m benchmarks.large_files
	$(JAVA) $(BIN)/python -m benchmarks.many_files
	$(JAVA) $(BIN)/python -m benchmarks.applied_changes
	$(JAVA) $(BIN)/python -m benchmarks.rules
	$(JAVA) $(BIN)/python -m benchmarks.rules --source files
	$(JAVA) $(BIN)/python -m benchmarks.continuous
	$(JAVA) $(BIN)/python -m benchmarks.engine_start
	$(JAVA) $(BIN)/python -m benchmarks.hot_key
	$(JAVA) $(BIN)/python -m benchmarks.large_models
	$(JAVA) $(BIN)/python -m benchmarks.old_model
	$(JAVA) $(BIN)/python -m benchmarks.repairs

setup: .venv/installed
	@$(JAVA) sh scripts/ensure_java.sh

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing the Python packages into .venv. Spark is large, so this takes a few minutes."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Run it with the oldest supported Python, so that every pin installs on all of them.
constraints:
	rm -rf build/constraints && $(PYTHON) -m venv build/constraints
	build/constraints/bin/pip install --quiet '.[dev,long]'
	build/constraints/bin/pip freeze --exclude dbt-lakeflow > constraints.txt

PYTHON ?= python3
BIN := .venv/bin
# Expanded when a recipe runs, which is after `setup` may have installed a Java there.
JAVA = $(shell test -x .java/lib/jvm/bin/java && echo 'JAVA_HOME="$(CURDIR)/.java/lib/jvm"')
# The processes share one engine, and together keep two cores busy.
TOGETHER := -n 3 --dist loadgroup --no-loadscope-reorder

export DBT_SEND_ANONYMOUS_USAGE_STATS := false

LONG_PARTS := long-conformance long-wide long-simulation long-session long-thrift long-connect
OTHER_VERSIONS := test-spark-4.0 test-spark-4.1 test-connect-4.1 test-dbt-1.12

.PHONY: demo test test-quick test-unit test-long $(LONG_PARTS) $(OTHER_VERSIONS) docs lint bench setup constraints

demo: setup
	@$(JAVA) $(BIN)/python -m scripts.demo

test: lint build/spark-4.1
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(BIN)/pytest $(TOGETHER)
	$(JAVA) $(call with,spark-4.1) $(BIN)/pytest tests/functional --method thrift -k 'raw_files or older_grammars'

test-quick: lint
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(BIN)/pytest $(TOGETHER) -m 'essential and not long'

test-unit: .venv/installed
	$(BIN)/pytest tests/unit -n 2

docs: .venv/installed
	$(BIN)/python -m scripts.config_reference

test-long: $(LONG_PARTS) $(OTHER_VERSIONS)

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

test-spark-4.0 test-spark-4.1: test-%: setup build/%
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(call with,$*) $(BIN)/pytest tests/functional $(TOGETHER) --method thrift

test-connect-4.1: setup build/spark-4.1
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(call with,spark-4.1) $(BIN)/pytest tests/functional $(TOGETHER) --method connect

test-dbt-1.12: setup build/dbt-1.12
	$(JAVA) $(call with,dbt-1.12) $(BIN)/pytest -m 'long or not long' tests/conformance -n 3 --dist loadscope

# Other versions of some packages, each set in a folder that goes before .venv on Python's path.
with = PYTHONPATH="$(CURDIR)/build/$(1)"
build/spark-4.0: PACKAGES := --no-deps pyspark==4.0.1 delta-spark==4.0.1
build/spark-4.1: PACKAGES := --no-deps pyspark==4.1.1 delta-spark==4.2.0
build/dbt-1.12: PACKAGES := --only-binary dbt-core-experimental-parser dbt-core==1.12.0
build/spark-4.0 build/spark-4.1 build/dbt-1.12: | .venv/installed
	rm -rf $@.part && $(BIN)/pip install --quiet --no-warn-conflicts --target $@.part $(PACKAGES) && mv $@.part $@

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python scripts/lint_imports.py

bench: setup
	@sh scripts/ensure_chromium.sh
	$(JAVA) $(BIN)/python -m benchmarks.small_updates
	$(JAVA) $(BIN)/python -m benchmarks.refresh_against_rebuild
	$(JAVA) $(BIN)/python -m benchmarks.refresh_against_rebuild --scale 5 --first-builds 1
	$(JAVA) $(BIN)/python -m benchmarks.refresh_against_rebuild --plain-server --first-builds 1
	$(JAVA) $(BIN)/python -m benchmarks.large_stage
	$(JAVA) $(BIN)/python -m benchmarks.tpch_queries
	$(JAVA) $(BIN)/python -m benchmarks.rebuilt_source
	$(JAVA) $(BIN)/python -m benchmarks.change_sizes --scale 0.3
	$(JAVA) $(BIN)/python -m benchmarks.idle_models
	$(JAVA) $(BIN)/python -m benchmarks.large_files
	$(JAVA) $(BIN)/python -m benchmarks.many_files
	@sh scripts/ensure_minio.sh
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[long]'
	$(JAVA) $(BIN)/python -m benchmarks.object_storage
	$(JAVA) $(BIN)/python -m benchmarks.applied_changes
	$(JAVA) $(BIN)/python -m benchmarks.rules
	$(JAVA) $(BIN)/python -m benchmarks.rules --source files
	$(JAVA) $(BIN)/python -m benchmarks.keys_and_python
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
	@$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Run it with the oldest supported Python, so that every pin installs on all of them.
constraints:
	rm -rf build/constraints && $(PYTHON) -m venv build/constraints
	build/constraints/bin/pip install --quiet '.[dev,long]'
	build/constraints/bin/pip freeze --exclude dbt-lakeflow > constraints.txt

PYTHON ?= python3
WORKERS ?= -n 2 --dist worksteal
BIN := .venv/bin
MAVEN_COPY := mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies

.PHONY: demo jars grafana test test-spark test-lowest test-newest lint lint-dashboards generate

demo: .venv/.product
	$(BIN)/r2monitor demo

# Apache Kafka's broker, for the tests that need a real one. It takes Java and Maven.
jars: .venv/jars/broker/.done

# Grafana's own code for tables, for the dashboards' tests. It takes npm.
grafana: .venv/grafana/.done

test: .venv/.development
	$(BIN)/pytest $(WORKERS)

test-spark: jars .venv/jars/connector/.done
	$(BIN)/pytest -o addopts=-ra tests/spark

# The quick tests in an environment of their own. Takes its name, its Python, and options for uv.
define quick_tests
	rm -rf .venv/$(1)
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/$(1)" --override-channels --channel conda-forge $(2)
	$(BIN)/uv pip install --quiet --python .venv/$(1)/bin/python $(3) --editable '.[dev]'
	.venv/$(1)/bin/python -m pytest $(WORKERS) -m quick
endef

# The oldest Python, and each dependency at its lower bound.
test-lowest: $(BIN)/uv
	$(BIN)/python .ci/lowest.py > .venv/lowest.txt
	$(call quick_tests,lowest,python=3.11,--constraints .venv/lowest.txt)

test-newest: $(BIN)/uv
	$(call quick_tests,newest,python,)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	$(BIN)/mypy -p deploy.generator

# Grafana's schema is not in this repository: make lint-dashboards GRAFANA_SCHEMA=FILE
lint-dashboards: .venv/.development
	$(BIN)/python -m tests.deploy.grafana_schema $(GRAFANA_SCHEMA)

# Rewrites the committed files that are made from code.
generate: .venv/.development
	$(BIN)/r2monitor schema > config/schema.json
	$(BIN)/python -m deploy.generator

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv/.spark: .venv/.development
	$(BIN)/python -m pip install --quiet --editable '.[spark]'
	touch $@

.venv/grafana/.done: tests/deploy/grafana/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund --ignore-scripts --no-package-lock
	touch $@

.venv/jars/broker/.done: tests/support/jars/broker.xml
	rm -rf $(@D)
	$(MAVEN_COPY) --file $< -DoutputDirectory="$(CURDIR)/$(@D)"
	touch $@

# The connector's version must be pyspark's.
.venv/jars/connector/.done: tests/support/jars/connector.xml .venv/.spark
	rm -rf $(@D)
	$(MAVEN_COPY) --file $< -DoutputDirectory="$(CURDIR)/$(@D)" \
		-Dspark.version=$$($(BIN)/python -c 'import pyspark; print(pyspark.__version__)')
	touch $@

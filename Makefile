# Each target sets up what it needs in .venv. Only Python 3.11 or later is required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Importing JAX and scikit-learn takes three times as long without their bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint docs reproduce claims compare bench

demo: $(VENV)/.has-base
	@$(BIN)/jelm demo

test: $(VENV)/.has-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.has-dev
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build --strict --config-file docs/site/mkdocs.yml

# QUICK=1 runs a small part. ARGS passes flags, as in ARGS="--sets servo --methods dt-elm".
reproduce claims compare: $(VENV)/.has-studies
	$(BIN)/python -m experiments.$@ $(if $(filter-out 0,$(QUICK)),--quick) $(ARGS)
	$(if $(filter compare,$@$(ARGS)$(filter-out 0,$(QUICK))),$(BIN)/python -m experiments.bench --parts amounts)

bench: $(VENV)/.has-studies
	$(BIN)/python -m experiments.bench $(ARGS)

EXTRAS_dev := [dev]
EXTRAS_docs := [docs]
EXTRAS_studies := [experiments,peers]

$(VENV)/.has-%: pyproject.toml | $(BIN)/uv
	@echo "Installing jelm$(EXTRAS_$*) in $(VENV)."
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".$(EXTRAS_$*)"
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jelm needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check uv

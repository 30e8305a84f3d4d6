# Each target sets up what it needs in .venv. Only Python 3.11 or later is required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint reproduce claims compare bench

demo: $(VENV)/.has-base
	@$(BIN)/jelm demo

# Reordered, the slowest files would start last, because they have few tests.
test: $(VENV)/.has-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# QUICK=1 runs a small part. ARGS passes flags, as in ARGS="--sets servo --methods dt-elm".
reproduce claims compare: $(VENV)/.has-studies
	$(BIN)/python -m experiments.$@ $(if $(filter-out 0,$(QUICK)),--quick) $(ARGS)

bench: $(VENV)/.has-studies
	$(BIN)/python -m experiments.bench $(ARGS)

EXTRAS_dev := [dev]
EXTRAS_studies := [experiments,peers]

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing jelm$(EXTRAS_$*) in $(VENV). The first time takes a minute or two."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS_$*)"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jelm needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# A strict editable install links each file, so it is repeated when a folder gains one.
FOLDERS := $(shell find store extract analysis reports interface -type d -not -name __pycache__)
INSTALL ?= $(BIN)/pip install --quiet --no-compile
EDITABLE := --config-settings editable_mode=strict
# Installing compiles nothing, which saves minutes. So each module has to keep its bytecode once it is imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup test lint benchmark

demo: $(VENV)/.linked
	$(BIN)/logitbook demo

setup: $(VENV)/.dev $(VENV)/.linked

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: setup
	$(BIN)/python benchmarks/scoring.py $(ARGS)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e . $(EDITABLE)
	touch $@ $(VENV)/.linked

$(VENV)/.dev: $(VENV)/.installed
	$(INSTALL) -e ".[dev]" $(EDITABLE)
	touch $@ $(VENV)/.linked

$(VENV)/.linked: $(FOLDERS) | $(VENV)/.installed
	$(INSTALL) --no-deps -e . $(EDITABLE)
	touch $@

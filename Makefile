PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint types

demo: $(VENV)/installed
	$(BIN)/insulab run demo

test: $(VENV)/installed
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --durations 10

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/tree && $(BIN)/lint-imports --config ../../pyproject.toml --no-cache

types: $(VENV)/installed build/tree
	cd build/tree && $(BIN)/mypy --config-file ../../pyproject.toml insulab

# mypy and import-linter cannot follow `package-dir`, so they get a copy in the installed shape.
.PHONY: build/tree
build/tree:
	rm -rf $@/insulab && mkdir -p $@ && cp -pR insulab $@
	cp -pR cluster datasets models search $@/insulab

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

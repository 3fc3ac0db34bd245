PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: install demo test lint types bench

install: $(VENV)/installed

demo: $(VENV)/installed
	$(BIN)/insulab run demo

test: $(VENV)/installed
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder --durations 10

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/tree && $(BIN)/lint-imports --config ../../pyproject.toml --no-cache

types: $(VENV)/installed build/tree
	cd build/tree && $(BIN)/mypy --config-file ../../pyproject.toml insulab

# Such as: make bench WITH="sweep evolve --data photos"
bench: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/page.py $(WITH)

# mypy and import-linter cannot follow `package-dir`, so they get a copy in the installed shape.
.PHONY: build/tree
build/tree:
	rm -rf $@/insulab && mkdir -p $@ && cp -pR insulab $@
	cp -pR cluster datasets models search $@/insulab

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

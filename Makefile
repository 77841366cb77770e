PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.base
	mkdir -p build/demo
	$(BIN)/fewdim fit examples/wing_weight.csv --target weight -o build/demo/wing.fewdim \
		--report build/demo/report.html
	$(BIN)/fewdim predict build/demo/wing.fewdim examples/wing_weight.csv --interval 0.9 \
		-o build/demo/predicted.csv
	head -n 4 build/demo/predicted.csv
	@echo "Open build/demo/report.html in a browser."

test: $(VENV)/.test
	$(BIN)/pytest -n 2

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[test,lint,docs]"
	touch $@

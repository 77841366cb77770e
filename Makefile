PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)-oldest
# Twice quiet prints only errors.
INSTALL := install --quiet --quiet
TORCH := torch==2.13.0
NATIVE := setup.py $(wildcard $(addprefix src/fewdim/_solvers/native/*.,pyx pxi))
# A build that fails does not fail the install, so it must not leave an older solver in use.
REMOVE_NATIVE := rm -f src/fewdim/_solvers/native/_native.*.so

.PHONY: demo test lint bench test-oldest docs check-package

demo: $(VENV)/.base
	mkdir -p build/demo
	$(BIN)/fewdim fit examples/wing_weight.csv --target weight \
		-o build/demo/wing.fewdim --report build/demo/report.html
	$(BIN)/fewdim predict build/demo/wing.fewdim examples/wing_weight.csv --interval 0.9 \
		-o build/demo/predicted.csv
	head -n 4 build/demo/predicted.csv
	@echo "Open build/demo/report.html in a browser."

test: $(VENV)/.test
	$(BIN)/pytest -n 2

# Old libraries warn of each other, so here a warning is no error.
test-oldest: $(OLDEST)/.test
	$(OLDEST)/bin/pytest -n 2 --override-ini filterwarnings=

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/.docs
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict

check-package:
	PYTHON=$(PYTHON) .ci/check-package

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/peers.py --jobs 2

$(VENV)/.base: pyproject.toml $(NATIVE)
	$(PYTHON) -m venv $(VENV)
	$(REMOVE_NATIVE)
	$(BIN)/pip $(INSTALL) --editable .
	touch $@

# Named like this, the fewdim that is installed gains an extra without being compiled again.
$(VENV)/.test: $(VENV)/.base
	$(BIN)/pip $(INSTALL) $(TORCH)
	$(BIN)/pip $(INSTALL) "fewdim[test]"
	touch $@

$(VENV)/.bench: $(VENV)/.base
	$(BIN)/pip $(INSTALL) $(TORCH)
	$(BIN)/pip $(INSTALL) "fewdim[bench]"
	touch $@

# mypy reads the types of the optional dependencies, so it needs the tests' environment.
$(VENV)/.lint: $(VENV)/.test
	$(BIN)/pip $(INSTALL) "fewdim[lint]"
	touch $@

$(VENV)/.docs: $(VENV)/.base
	$(BIN)/pip $(INSTALL) "fewdim[docs]"
	touch $@

$(OLDEST)/.empty: pyproject.toml .ci/oldest.py
	$(PYTHON) -m venv --clear $(OLDEST)
	$(PYTHON) .ci/oldest.py > $(OLDEST)/constraints.txt
	touch $@

# The constraints do not reach the build, so the solver is compiled against the newest scipy.
$(OLDEST)/.test: $(OLDEST)/.empty $(NATIVE)
	$(REMOVE_NATIVE)
	$(OLDEST)/bin/pip $(INSTALL) --constraint $(OLDEST)/constraints.txt $(TORCH) --editable ".[test]"
	touch $@

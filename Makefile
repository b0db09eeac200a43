PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint test-pandas3

demo: $(VENV)/installed
	$(BIN)/knockgraph simulate example -o demo/example
	$(BIN)/knockgraph learn demo/example/data.csv --targets condition \
		--design demo/example/design.csv -o demo/network
	@echo "Open demo/network/report.html in a browser."

test: $(VENV)/installed-dev
	$(BIN)/pytest -q

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On Python 3.11 anndata holds pandas below 3, so pandas 3 gets an environment without it.
test-pandas3: .venv-pandas3/installed
	.venv-pandas3/bin/pytest -q --ignore tests/project

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -c constraints.txt -e .
	$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) -c constraints.txt -e ".[dev]"
	@touch $@

.venv-pandas3/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-pandas3
	.venv-pandas3/bin/python -m pip install --quiet --disable-pip-version-check \
		-c constraints.txt -e ".[parquet]" "pandas>=3" pytest hypothesis openpyxl
	@touch $@

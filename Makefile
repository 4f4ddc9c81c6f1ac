PYTHON ?= python3
BIN := .venv/bin

.PHONY: install sandbox test lint docs bench

sandbox: .venv/installed
	$(BIN)/at-mcp sandbox $(ARGS)

test: .venv/installed
	bash at_mcp/sandbox/network/up --install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

install: .venv/installed

bench: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m bench $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python -m at_mcp.tools.manual > docs/tools.md

.venv/installed: pyproject.toml .constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint .constraints.txt --editable '.[dev]'
	touch $@

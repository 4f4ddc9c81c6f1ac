SUPPORTED := import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
PYTHON ?= $(shell for each in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$each -c '$(SUPPORTED)' 2>/dev/null && echo $$each && break; done)
BIN := .venv/bin
FAMILIES := $(filter-out %/shared,$(wildcard at_mcp/tools/[a-z]*))

.PHONY: install sandbox check quick coverage test lint docs bench snapshots

sandbox: .venv/installed
	$(BIN)/at-mcp sandbox $(ARGS)

test: .venv/installed
	bash at_mcp/sandbox/network/up --install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

# All that needs neither Node nor a browser.
check: .venv/installed
	$(MAKE) --no-print-directory --jobs=2 lint quick

quick: .venv/installed
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m 'not node and not browser and not programs' --seeds=10 $(ARGS)

# The tool families and the sandbox do not count: they are tested on the reference servers.
coverage: .venv/installed
	$(MAKE) --no-print-directory quick ARGS='--cov --cov-report= --cov-fail-under=0 $(ARGS)'
	$(BIN)/coverage report --omit='at_mcp/sandbox/*,$(subst $() ,,$(FAMILIES:%=%,) $(FAMILIES:%=%/*,))'

install: .venv/installed

bench: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m bench $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python -c 'from at_mcp.service import CATALOGUE; from at_mcp.toolkit.manual import page; \
	  print(page(CATALOGUE), end="")' > docs/tools.md

snapshots: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m released

.venv/installed: pyproject.toml .constraints.txt
	@$(or $(PYTHON),false) -c '$(SUPPORTED)' 2>/dev/null || { \
		echo 'Python 3.11 to 3.14 is needed, with venv. Run one of these, then make again:'; \
		echo '  uv python install 3.14'; \
		echo '  brew install python@3.14'; \
		echo '  sudo apt install python3-venv    # if python3 is one of those versions'; \
		echo 'Or name one: make PYTHON=/path/to/python'; exit 1; } >&2
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint .constraints.txt --editable '.[dev,video]'
	touch $@

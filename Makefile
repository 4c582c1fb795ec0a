PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/python -m pytest
SIDE_BY_SIDE := --numprocesses 2 --dist loadscope --no-loadscope-reorder

.PHONY: install demo test quick lint schema constraints

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/python -m search.run --space spaces/quickstart.yaml

test: $(INSTALLED)
	$(PYTEST) $(SIDE_BY_SIDE) -m "not alone"
	$(PYTEST) -m alone tests/search/cluster

quick: $(INSTALLED)
	$(PYTEST) $(SIDE_BY_SIDE) -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

constraints:
	{ echo "# What CI installs. \`make constraints\` writes it from .venv."; \
	  $(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip; } > constraints.txt

schema: $(INSTALLED)
	$(BIN)/python -m search.space.schema > spaces/space.schema.json

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[cluster,dev,he]"
	touch $@

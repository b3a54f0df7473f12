PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab test lint bench docs

lab: .venv/installed
	$(BIN)/tiler lab notebooks

test: .venv/installed
	$(BIN)/pytest -n auto --dist worksteal $(PYTEST_ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	status=0; for script in benchmarks/[a-z]*.py; do \
	  env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python $$script || status=1; \
	done; exit $$status

docs: .venv/installed
	$(BIN)/python docs/generate.py
	$(BIN)/python tests/test_public_api.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/run.installed
	$(BIN)/tscm discover examples/penguins.csv

test: .venv/test.installed
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev.installed
	$(BIN)/mkdocs build --strict

# The README's figures. DATA names a folder of public data, and ARGS holds options of the script.
bench: .venv/peers.installed
	$(BIN)/python benchmarks/compare.py $(ARGS) $(if $(DATA),--data "$(DATA)")

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Not the extra `bench`, which brings torch for the papers' baselines.
.venv/peers.installed: .venv/run.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'andrey-core>=0.10'
	touch $@

# One stamp for each set of extras in pyproject.toml. `run` is the package alone.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(filter run,$*),,[$*])'
	touch $@

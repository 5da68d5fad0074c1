PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/run.installed
	$(BIN)/python -c "from sklearn.datasets import load_diabetes; \
	load_diabetes(as_frame=True, scaled=False).frame.to_csv('.venv/diabetes.csv', index=False)"
	$(BIN)/tscm discover .venv/diabetes.csv --tier age sex --tier bmi bp s1 s2 s3 s4 s5 s6 --tier target

test: .venv/test.installed
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev.installed
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each set of extras in pyproject.toml. `run` is the package alone.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(filter run,$*),,[$*])'
	touch $@

PYTHON ?= python3
BIN := .venv/bin

.PHONY: app notebooks test check wheel

app: .venv/installed
	-$(BIN)/lipread download face-models  # only real faces need them, so the app opens without
	$(BIN)/streamlit run workbench/app.py

notebooks: .venv/installed
	$(BIN)/jupyter lab notebooks

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

wheel: .venv/installed-dev  # install it in a new environment, and use it there
	$(BIN)/pytest -m wheel

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@

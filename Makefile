PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-cluster

# Exported rather than pasted into the command, so that any folder name stays text.
demo: export DEMO_SOURCE := $(value SRC)
demo: $(VENV)/installed-torch
	$(BIN)/python demo/demo.py $${DEMO_SOURCE:+-- "$$DEMO_SOURCE"}

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	tests/offline $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Needs Debian and root: it installs buildah, Slurm and Ray, and runs them in a network namespace.
test-cluster: $(VENV)/installed-dev
	VENV=$(VENV) bash tests/cluster/run.sh

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "shardprep needs Python 3.11 or later: make PYTHON=/path/to/python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

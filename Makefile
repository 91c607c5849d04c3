PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: bench bench-folder demo fuzz test test-cluster test-floors

# Folder names are exported unexpanded rather than pasted into commands, so that any name stays text.
unexport SRC PHOTOS LARGE

demo: export DEMO_SOURCE := $(value SRC)
demo: $(VENV)/installed-torch
	$(BIN)/python demo/demo.py $${DEMO_SOURCE:+-- "$$DEMO_SOURCE"}

# ARGS=--help lists the options.
bench: export BENCH_PHOTOS := $(value PHOTOS)
bench: export BENCH_LARGE := $(value LARGE)
bench: bench-folder $(VENV)/installed-torch
	@$(BIN)/python -m benchmarks.speed $(ARGS) $${BENCH_LARGE:+"--large=$$BENCH_LARGE"} $${BENCH_PHOTOS:+-- "$$BENCH_PHOTOS"}

# Before the long install.
bench-folder:
	@$(if $(value PHOTOS)$(value LARGE)$(ARGS),:,$(error Name a folder of photos: make bench PHOTOS=folder [LARGE=folder] [ARGS=--help]))

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	tests/offline $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# `make test` runs the same for a few seconds, with seed 0.
fuzz: export FUZZ_RUNS ?= 1000000
fuzz: export FUZZ_SEED ?= $(shell date +%s)
fuzz: $(VENV)/installed-dev
	@echo "FUZZ_SEED=$$FUZZ_SEED"
	$(BIN)/pytest tests/kernel/test_fuzz.py

# Needs Debian and root: it installs buildah, Slurm and Ray, and runs them in a network namespace.
test-cluster: $(VENV)/installed-dev
	VENV=$(VENV) bash tests/cluster/run.sh

# The tests again, with the oldest release that pyproject.toml allows of each library.
# The product's are installed first and then held, or pip would try hundreds of mixtures with the tests' own.
test-floors:
	$(PYTHON) -m venv .venv-floors
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv-floors/floors.txt
	.venv-floors/bin/pip install --constraint .venv-floors/floors.txt --editable '.[review,heif,s3,dicom,video]' 'aiobotocore[boto3]'
	.venv-floors/bin/pip freeze --exclude-editable > .venv-floors/held.txt
	.venv-floors/bin/pip install --constraint .venv-floors/floors.txt --constraint .venv-floors/held.txt --editable '.[dev]'
	tests/offline .venv-floors/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Most of the modules that come with torch are never imported, so compiling them all would waste minutes.
$(VENV)/installed-%: pyproject.toml setup.py $(wildcard prep/kernel/c/*) | $(BIN)/pip
	$(BIN)/python -m pip install --no-compile --editable '.[$*]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "shardprep needs Python 3.11 or later: make PYTHON=/path/to/python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

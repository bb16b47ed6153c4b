PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The older minor versions of Ray that pyproject.toml allows. constraints.txt has the newest.
OLDER_RAYS ?= 2.59 2.60
RAY_FOLDERS := $(OLDER_RAYS:%=$(VENV)/ray-%)

.PHONY: install run test test-slow test-all test-rays older-rays lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

run: install
	$(BIN)/python runners/tune_vae_b.py --mp 90

test: install
	$(BIN)/python -m pytest -m "not slow"

test-slow: install
	$(BIN)/python -m pytest -m slow

test-all: test test-slow

test-rays: older-rays
	for ray in $(abspath $(RAY_FOLDERS)); do PYTHONPATH=$$ray $(BIN)/python -m pytest tests/test_ray.py || exit; done

older-rays: $(RAY_FOLDERS)

$(VENV)/ray-%: | install
	$(BIN)/python -m pip install --quiet --no-deps --target $@ "ray==$*.*"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

PYTHON ?= python3
BIN := .venv/bin
WEED ?= weed

.PHONY: demo test test-faults test-seaweedfs lint generate

demo: .venv/installed
	$(BIN)/pipeline demo

test: .venv/installed-dev .venv/node_modules
	$(BIN)/pytest -m "not faults"

test-faults: .venv/installed-dev
	$(BIN)/pytest -m faults

test-seaweedfs: .venv/installed-dev
	WEED=$(WEED) $(BIN)/pytest -m faults tests/store/test_contract.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/installed-dev
	$(BIN)/python -m scripts.generate_schemas schemas
	$(BIN)/python -m scripts.generate_keywords
	$(BIN)/python -m scripts.generate_reference

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[hf,onnx,serve]"
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed

# For the test of an exported model in a browser, which is skipped without npm.
.venv/node_modules: | $(BIN)/pip
	! command -v npm || npm install --prefix .venv --no-save --no-audit --no-fund --ignore-scripts onnxruntime-web@1.31.1

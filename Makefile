PYTHON ?= python3
BIN := .venv/bin
# worksteal gives each worker consecutive tests, so a module's fixtures are rarely built twice.
PYTEST := -m pytest --numprocesses 2 --dist worksteal
# The longest files start first and stay on one worker each.
PYTEST_BY_FILE := -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-integration test-full test-slow test-accuracy coverage lint lock compare-numerics

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install $(PIP_OPTIONS) --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m orchestrator.sweep position_ablation

test: install
	$(BIN)/python $(PYTEST) --tier unit

test-integration: install
	$(BIN)/python $(PYTEST) --tier integration

test-full: install
	$(BIN)/python $(PYTEST_BY_FILE) --tier full --tier accuracy --fail-on-skip
	$(BIN)/python -m tests.full_tier record

# All that `test` and `test-accuracy` leave out.
test-slow: install
	$(BIN)/python $(PYTEST_BY_FILE) --tier integration --tier full

test-accuracy: install
	$(BIN)/python -m pytest --tier accuracy tests/trainables/training

coverage: install
	$(BIN)/python -m coverage erase
	$(BIN)/python -m coverage run $(PYTEST) --tier unit --tier integration
	$(BIN)/python -m coverage combine --quiet
	$(BIN)/python -m coverage report

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: install
	$(BIN)/python -m tests.golden.lock

compare-numerics: install
	$(BIN)/python -m benchmarks.compare_numerics $(BASE)

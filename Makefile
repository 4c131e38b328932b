# Every target sets up .venv from requirements.txt first.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run paper archive tables rescore verify deposit docs test test-install check

run: $(READY)  # the quick ladders, their tables and figures, in runs/quick
	$(BIN)/python run_all.py --quick

paper: $(READY)  # Tables 1 to 6 at the matched budget on three seeds, in runs/paper
	$(BIN)/python run_all.py --budget matched \
		--experiments constants invariant sweep cost ladder transfer reduced figure

archive: $(READY)  # every run of results/, at both budgets, in runs/paper
	$(BIN)/python run_all.py --archive

tables: $(READY)  # the tables of results/, and the numbers in the README and docs
	$(BIN)/python make_tables_final.py

rescore: $(READY)  # confirm the archived errors from the archived weights
	$(BIN)/python run_all.py rescore

verify: $(READY)  # the symbolic and numerical checks
	$(BIN)/python verify_moments.py
	$(BIN)/python verify_lr.py
	$(BIN)/python verify_nd.py

deposit: $(READY)  # the file for Zenodo, in dist
	$(BIN)/python deposit.py

docs: $(READY)  # the manual and the API reference, in build/docs; any warning fails the build
	rm -rf build/docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs . build/docs
	@echo "Open build/docs/index.html"

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-install: $(READY)  # the wheel, in a new environment outside the checkout
	$(BIN)/python -m pytest -m install tests/test_install.py

check: $(READY)  # style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(READY): requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15 or later is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@

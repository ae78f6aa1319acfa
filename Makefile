PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PEER := .peers/bin/python
SHARED ?= ../shared
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
DYNAMICS ?= $(SHARED)/data/icu-sepsis/dynamics.npz

.PHONY: install demo docs test test-slow bench truth

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/titra demo --out out/demo

docs: $(READY)
	rm -rf docs/api out/manual
	$(BIN)/sphinx-build --quiet --fail-on-warning docs out/manual
	@echo Open out/manual/index.html

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m "not slow"

test-slow: $(READY)
	$(PYTEST) -m slow

.peers/.ready: benchmarks/peers.txt
	$(PYTHON) -m venv .peers
	$(PEER) -m pip install --quiet --requirement benchmarks/peers.txt
	touch $@

bench: $(READY) .peers/.ready
	$(BIN)/python benchmarks/forest.py --peer $(PEER)
	$(BIN)/python benchmarks/fitted_q.py
	$(BIN)/python benchmarks/car_on_the_hill.py
	$(BIN)/python benchmarks/training.py --peer $(PEER)
	$(BIN)/python benchmarks/advice.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/commands.py --rows 100000 1000000
	$(BIN)/python benchmarks/epilepsy_speed.py --peer $(PEER)
	$(BIN)/python benchmarks/epilepsy_closed_loop.py
	$(BIN)/python benchmarks/gait_speed.py
	$(BIN)/python benchmarks/icu_study.py
	$(BIN)/python benchmarks/study_speed.py --peer $(PEER) --dynamics $(DYNAMICS)

truth: $(READY)
	$(BIN)/python -m benchmarks.truth --seeds published --workers 2 --shared $(SHARED)
	$(BIN)/python -m benchmarks.protocols coverage learning --shared $(SHARED)

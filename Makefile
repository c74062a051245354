PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test test-long test-operations flow language ship ship-language install lock

run: install
	@dvc repro
	@echo "Report: $(CURDIR)/reports/report.html"

# Two workers fill two cores, so more threads would only wait for each other. Real-time tests run alone.
define tests
OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist loadfile -m "$(1) and not realtime"
pytest -m "$(1) and realtime"
endef

test: install
	ruff check .
	ruff format --check .
	mypy
	lint-imports
	$(call tests,not long and not slow)

test-long: install
	$(call tests,long)

test-operations: install
	pytest tests/orchestration tests/pipeline/test_cluster.py

flow: install
	python flows/retrain.py 0
	python flows/deploy.py

# Trains and measures the language model in a workspace of its own. Run it again to resume.
WORKSPACE ?= ../foldline-language
language: install
	test -d "$(WORKSPACE)" || foldline init "$(WORKSPACE)" --profile release
	cd "$(WORKSPACE)" && dvc repro evaluate_language
	@echo "Metrics and pictures: $(WORKSPACE)/reports/language"

# FROM is a release workspace in which `dvc repro evaluate_descriptors evaluate` has run.
SHIPPED = src/foldline/shipped
ship:
	cp -R "$(FROM)/models/candidates/." $(SHIPPED)/
	cp "$(FROM)/params.yaml" $(SHIPPED)/params.yaml
	cp "$(FROM)/reports/descriptors/metrics.json" $(SHIPPED)/descriptors.metrics.json

ship-language:
	cp -R "$(WORKSPACE)/models/instructions/." $(SHIPPED)/

# Blender and MediaPipe go into the user's cache.
install: .venv/installed
	@.venv/bin/python -c "from foldline.render.blender_process import BLENDER; BLENDER.install_environment()"
	@.venv/bin/python -c "from foldline.teaching.hand_landmarks import MEDIAPIPE; MEDIAPIPE.install_environment()"

# uv installs the lock in parallel. pip installs Foldline, so that its hints for missing extras name pip.
PIP = .venv/bin/python -m pip install --no-deps
export UV_COMPILE_BYTECODE ?= 1
export UV_HTTP_TIMEOUT ?= 300
.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv --clear .venv
	$(PIP) --constraint requirements.lock uv
	.venv/bin/uv pip install --python .venv --no-deps --requirements requirements.lock
	$(PIP) --no-build-isolation --editable .
	touch $@

# Versions already in the locks are kept. `make lock UPGRADE=--upgrade` takes the latest.
COMPILE = uv pip compile --universal --no-header --no-annotate --quiet $(UPGRADE)
lock:
	$(COMPILE) pyproject.toml --extra dev --python-version 3.14 --output-file requirements.lock
	$(COMPILE) --group blender --python-version 3.13 --output-file src/foldline/render/blender_process.lock
	$(COMPILE) --group mediapipe --python-version 3.12 --output-file src/foldline/teaching/hand_landmarks.lock

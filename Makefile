# For machines without ROS: everything goes into .venv, ROS 2 included.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := CMakeLists.txt package.xml pyproject.toml setup.py \
	$(shell find cmake config launch msg scripts -type f -not -name '*.pyc')

.PHONY: setup test demo docs

setup: .venv/.package

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m "not realtime"
	$(BIN)/pytest -m realtime test/nodes

# make demo RECORDING=path
demo: setup
	$(BIN)/hmnet demo --output demo --overwrite $(if $(RECORDING),-- "$$RECORDING")

docs: setup
	$(BIN)/python tools/reference_pages.py

.venv/.requirements: $(wildcard requirements/*.txt)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements/dev.txt
	touch $@

# The .pth file puts the checkout before the installed copy, so that edits take effect at once.
.venv/.package: .venv/.requirements $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps --force-reinstall .
	$(BIN)/python -c 'import os, pathlib, site; \
		pathlib.Path(site.getsitepackages()[0], "hmnet_checkout.pth").write_text( \
		f"import sys; sys.path.insert(0, {os.getcwd()!r})")'
	touch $@

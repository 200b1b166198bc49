PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(shell find tsvq_codec -name '*_kernel.py' -o -name '*.pxd')

.PHONY: build test lint clean

build: tsvq_codec/_compiled/.fast

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip 'setuptools>=77' 'Cython>=3.1'
	TSVQ_BUILD= $(BIN)/pip install --quiet --no-build-isolation --editable '.[dev]'
	touch $@

tsvq_codec/_compiled/.fast: $(VENV)/.installed setup.py $(KERNELS)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

tsvq_codec/_compiled/.checked: $(VENV)/.installed setup.py $(KERNELS)
	TSVQ_BUILD=checked $(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

test: build
	$(BIN)/pytest --quiet --numprocesses auto

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf build dist tsvq_codec/_compiled

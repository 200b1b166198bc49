PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo
KERNELS := $(shell find tsvq_codec -name '*_kernel.py' -o -name '*.pxd')

.PHONY: build exact-model demo test lint clean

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

demo: build
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/tsvq train sample_images -o $(DEMO)/demo.model --vectors residuals --block 2x2 --rate 2
	$(BIN)/tsvq encode sample_images/ct/004.dcm -m $(DEMO)/demo.model -o $(DEMO)/slice.tsvq
	$(BIN)/tsvq decode $(DEMO)/slice.tsvq -o $(DEMO)/slice.dcm --reference sample_images/ct/004.dcm
	$(BIN)/tsvq encode sample_images/ct --ratio 10 -o $(DEMO)/series.tsvq
	$(BIN)/tsvq decode $(DEMO)/series.tsvq -o $(DEMO)/series --reference sample_images/ct

exact-model: build
	$(BIN)/python tools/train_exact_model.py $(IMAGES)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf build dist tsvq_codec/_compiled

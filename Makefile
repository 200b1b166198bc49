PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUNS ?= 5000
SEED ?= $(shell date +%s)
CLANG_VARIANT ?= $(if $(filter x86_64,$(shell uname -m)),avx2,base)
DEMO := build/demo
KERNELS := $(shell find tsvq_codec -name '*_kernel.py' -o -name '*.pxd')
FUZZ_TESTS := tests/archive/test_fuzz.py tests/codestreams/test_fuzz.py \
	tests/codestreams/test_lossy_jpeg.py

SANITIZED := TSVQ_KERNELS=checked ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0 \
	LD_PRELOAD=$$($(CC) -print-file-name=libasan.so)

.PHONY: build demo test test-checked test-clang test-corpus test-dist test-vectorised
.PHONY: test-viewer fuzz lint bench models dist clean

build: tsvq_codec/_compiled/.fast

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip 'setuptools>=77' 'Cython>=3.3,<4'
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

test-checked: build tsvq_codec/_compiled/.checked
	$(SANITIZED) $(BIN)/pytest --quiet --numprocesses auto -m "not unchecked" \
		tests/codecs tests/entropy tests/golden tests/trees tests/vectors $(FUZZ_TESTS) \
		tests/codestreams/test_recipes.py

test-clang: $(VENV)/.installed
	rm -rf build/clang
	CC=clang TSVQ_BUILD=$(CLANG_VARIANT) $(BIN)/python setup.py --quiet build --build-lib build/clang
	TSVQ_KERNELS=$(CLANG_VARIANT) $(BIN)/python -P tools/check_golden.py build/clang

test-vectorised: build
	$(BIN)/python tools/check_vectorised.py

test-corpus: build
	TSVQ_TEST_CORPUS=all $(BIN)/pytest --quiet -s tests/formats/test_real_files.py

# It fetches the OHIF viewer, and needs npm and chromium.
test-viewer: build build/ohif/package/dist
	$(BIN)/pip install --quiet playwright
	OHIF_DIR=$(CURDIR)/build/ohif/package/dist $(BIN)/pytest --quiet tests/serve/viewer.py

build/ohif/package/dist:
	mkdir -p build/ohif
	cd build/ohif && npm pack --silent @ohif/app@3.12.10 && tar xzf ohif-app-*.tgz

fuzz: build tsvq_codec/_compiled/.checked
	$(SANITIZED) TSVQ_FUZZ_RUNS=$(RUNS) TSVQ_FUZZ_SEED=$(SEED) \
		$(BIN)/pytest --quiet -s $(FUZZ_TESTS)

demo: build
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/tsvq train sample_images -o $(DEMO)/demo.model --rate 1.5
	$(BIN)/tsvq prune $(DEMO)/demo.model --rate 0.75 -o $(DEMO)/pruned.model
	$(BIN)/tsvq encode sample_images/ct/004.dcm -m $(DEMO)/pruned.model -o $(DEMO)/slice.tsvq
	$(BIN)/tsvq decode $(DEMO)/slice.tsvq -o $(DEMO)/slice.dcm --reference sample_images/ct/004.dcm
	$(BIN)/tsvq encode sample_images/ct --ratio 10 -o $(DEMO)/series.tsvq
	$(BIN)/tsvq decode $(DEMO)/series.tsvq -o $(DEMO)/series --reference sample_images/ct

models: build
	$(BIN)/python -m tools.train_builtin_models $(IMAGES)

bench: build
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/shell.py
	$(BIN)/python benchmarks/threads.py
	$(BIN)/python benchmarks/access.py

# The wheel takes the kernels that `make build` has compiled. Only its staging folders start anew.
dist: $(VENV)/.installed
	rm -rf dist build/wheel build/lib.* build/bdist.* *.egg-info/SOURCES.txt
	$(BIN)/python -m build --quiet --no-isolation --sdist
	$(BIN)/python -m build --quiet --no-isolation --wheel --outdir build/wheel
	$(BIN)/auditwheel repair --patcher none --wheel-dir dist build/wheel/*.whl

test-dist: dist
	PYTHON=$(PYTHON) tools/check_dist.sh dist

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf build dist tsvq_codec/_compiled

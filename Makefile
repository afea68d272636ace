# `make demo` and `make test` work on a fresh clone: they need Python 3.10 or newer and a C++ compiler.
ifeq ($(OS),Windows_NT)  # in Git's bash
PYTHON ?= python
BIN := $(CURDIR)/.venv/Scripts
export PATH := $(BIN);$(PATH)
else
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
endif
export ORT_DISABLE_TELEMETRY := 1

# One architecture builds fastest, and its PTX runs on any newer GPU.
ORTOPS_CUDA_ARCHITECTURES ?= 75
ORTOPS_CUDA ?= AUTO
# The runtime to install: cpu or gpu.
RUNTIME ?= cpu
# `make check` runs clang-tidy on the files that differ from this commit.
SINCE ?= HEAD

PIP := $(BIN)/python -m pip install --quiet
# Without isolation the build folder stays valid, so that only what changed is compiled again. The install is
# editable, so a change in Python needs none.
INSTALL = ORTOPS_CUDA=$(1) ORTOPS_CUDA_ARCHITECTURES=$(ORTOPS_CUDA_ARCHITECTURES) $(PIP) --no-build-isolation \
	--editable ".[$(RUNTIME)]" -C build-dir=build/native -C cmake.define.ORTOPS_TESTS=$(2)

CTEST := $(BIN)/ctest --build-config Release --parallel 2 --output-on-failure --no-tests=error
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-skips $(if $(filter gpu,$(RUNTIME)),,-m "not cuda")
HEADERS_DIR := $(CURDIR)/build/native/headers
WHEELS := $(addprefix wheel-,linux-x86_64 linux-aarch64 windows-x86_64 macos-arm64)
EMULATED := $(addprefix test-,linux-aarch64 windows-x86_64)

.DELETE_ON_ERROR:
.PHONY: demo build headers test test-kernels test-cuda-provider check lint benchmark clean
.PHONY: wheels sdist $(WHEELS) test-wheels $(EMULATED) lint-workflow

demo: .venv/build.stamp
	@echo "Building ortops. The first time takes a few minutes."
	$(call INSTALL,OFF,OFF)
	$(BIN)/ortops info
	$(BIN)/ortops optimize models/registration_step.onnx -o build/demo.onnx --check

build: .venv/build.stamp
	$(call INSTALL,$(ORTOPS_CUDA),ON)

test: build .venv/test.stamp
	$(CTEST) --test-dir build/native
	$(PYTEST)

# The loop for a change to a CPU kernel: only this machine's best instruction set, lightly optimised.
test-kernels: headers
	$(BIN)/cmake -S . -B build/kernels -G Ninja --log-level WARNING -DORTOPS_TESTS=ON -DORTOPS_CUDA=OFF \
		-DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 -march=native -DHWY_COMPILE_ONLY_STATIC" \
		-DORTOPS_ONNXRUNTIME_INCLUDE_DIR=$(HEADERS_DIR)/onnxruntime -DORTOPS_HIGHWAY_INCLUDE_DIR=$(HEADERS_DIR)/highway
	$(BIN)/cmake --build build/kernels --target native_tests
	ORTOPS_TEST_EFFORT=25 $(CTEST) --test-dir build/kernels/tests/native

test-cuda-provider: build .venv/test.stamp
	tests/cuda/provider/run

check: build .venv/test.stamp .venv/lint.stamp
	.ci/lint $(SINCE)
	ORTOPS_TEST_EFFORT=10 $(CTEST) --test-dir build/native
	$(PYTEST) -p quick_tier

lint: build .venv/lint.stamp
	.ci/lint

lint-workflow: build/actionlint
	build/actionlint/bin/actionlint

build/actionlint:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge actionlint=1.7.12

# These and their tests need Linux x86-64 and micromamba.
wheels: sdist $(WHEELS)

sdist: .venv/wheels.stamp
	rm -rf dist
	$(BIN)/python -m build --sdist --no-isolation

$(WHEELS): wheel-%: .venv/wheels.stamp
	.ci/wheel $*

test-wheels: wheels .venv/test.stamp
	.ci/install

$(EMULATED): test-%: wheel-%
	.ci/emulated $*

benchmark: build .venv/test.stamp
	$(PIP) --no-deps ncnn
	$(BIN)/python -m benchmarks.cpu.forward
	$(BIN)/python -m benchmarks.cpu.images

clean:
	rm -rf build dist wheelhouse .venv .venv-*

headers: .venv/build.stamp $(HEADERS_DIR)/onnxruntime $(HEADERS_DIR)/highway

$(HEADERS_DIR)/%: | .venv/build.stamp
	$(BIN)/python cmake/fetch_headers.py $* $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"

.venv/test.stamp: .venv/torchvision

.venv/torchvision: pyproject.toml .venv/pyvenv.cfg
	$(PIP) --no-deps --upgrade --target $@ --group torchvision
	touch $@

.PRECIOUS: .venv/%.stamp
.venv/%.stamp: pyproject.toml .venv/pyvenv.cfg
	$(PIP) --group $*
	touch $@

# `make demo` and `make test` work on a fresh clone: they need Python 3.10 or newer and a C++ compiler.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

# One architecture builds fastest, and its PTX runs on any newer GPU.
ORTOPS_CUDA_ARCHITECTURES ?= 75
ORTOPS_CUDA ?= AUTO
# The runtime to install: cpu or gpu.
RUNTIME ?= cpu

PIP := $(BIN)/pip install --quiet
# Without isolation the build folder stays valid, so that only what changed is compiled again.
INSTALL = ORTOPS_CUDA=$(1) ORTOPS_CUDA_ARCHITECTURES=$(ORTOPS_CUDA_ARCHITECTURES) $(PIP) --no-build-isolation \
	".[$(RUNTIME)]" -C build-dir=build/native -C cmake.define.ORTOPS_TESTS=$(2)

.DELETE_ON_ERROR:
.PHONY: demo build test lint benchmark clean

demo: .venv/build.stamp
	@echo "Building ortops. The first time takes a few minutes."
	$(call INSTALL,OFF,OFF)
	$(BIN)/ortops info
	$(BIN)/ortops optimize models/registration_step.onnx -o build/demo.onnx --check

build: .venv/build.stamp
	$(call INSTALL,$(ORTOPS_CUDA),ON)

test: build .venv/test.stamp
	$(BIN)/ctest --test-dir build/native --parallel 2 --output-on-failure --no-tests=error
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: build .venv/lint.stamp
	.ci/lint

benchmark: build .venv/test.stamp
	$(PIP) --no-deps openvino
	$(BIN)/python benchmarks/kernels.py

clean:
	rm -rf build dist wheelhouse .venv .venv-*

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"

.PRECIOUS: .venv/%.stamp
.venv/%.stamp: pyproject.toml .venv/pyvenv.cfg
	$(PIP) --group $*
	touch $@

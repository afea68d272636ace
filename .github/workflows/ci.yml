name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  ORT_DISABLE_TELEMETRY: 1

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2022, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Windows'
        name: Install make, and choose clang-cl
        run: |
          choco install make --yes --no-progress
          echo "CMAKE_GENERATOR=Visual Studio 17 2022" >>"$GITHUB_ENV"
          echo "CMAKE_GENERATOR_TOOLSET=ClangCL" >>"$GITHUB_ENV"
      - run: make test

  wheels:
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/apt ccache
      - run: make wheels
      - run: make test-wheels --assume-old=wheels
      - uses: actions/upload-artifact@v5
        with:
          name: packages
          path: |
            dist/
            wheelhouse/
          if-no-files-found: error

  run-wheels:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2022, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v6
        with:
          name: packages
      - name: Install this system's wheel
        run: |
          python -m pip install "pip>=25.1"
          python -m pip install --no-index --no-deps --find-links wheelhouse ortops
          python -m pip install --find-links wheelhouse "ortops[cpu]" --group test-light
      - run: python -m pytest --light -p quick_tier tests/{builders,cli,docs,kernels,numpy_functions,runtime,session}
        env:
          PYTHONSAFEPATH: 1

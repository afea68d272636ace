# Sourced by the scripts that build the package for the install and server tests.
export ORT_DISABLE_TELEMETRY=1
export SKBUILD_CMAKE_DEFINE="ORTOPS_CUDA=OFF"
export SKBUILD_BUILD_DIR=build/package
. .ci/compiler-cache.sh "${TMPDIR:-/tmp}"

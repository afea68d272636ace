# Sourced by the scripts that build the package for the install and server tests.
export ORT_DISABLE_TELEMETRY=1
export SKBUILD_CMAKE_DEFINE="ORTOPS_CUDA=OFF"

# These builds see the same sources in different temporary folders. With equal relative paths, only the first compiles.
if command -v ccache >/dev/null; then
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=/ CCACHE_NOHASHDIR=1 SKBUILD_BUILD_DIR=build/package
fi

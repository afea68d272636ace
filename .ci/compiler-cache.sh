# Sourced before a release build, with a folder that holds the sources but not the system's headers. The builds see the
# same sources in different places. With equal relative paths, only the first compiles them.
if command -v ccache >/dev/null; then
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
  export CCACHE_BASEDIR=$1 CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=content
fi

# Sourced before a release build. They all see the same sources, though in different temporary folders. With equal
# relative paths, only the first compiles them.
if command -v ccache >/dev/null; then
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=/ CCACHE_NOHASHDIR=1
fi

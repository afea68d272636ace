#!/bin/sh
# Serves model.onnx of this folder with build/host.   usage: serve.sh PORT ORTOPS_LIBRARY [EXTENSIONS_LIBRARY]
set -eu
here="$(dirname "$0")"
. "$here/../settings.sh"
exec "$here/build/host" "$here/model.onnx" "$@"

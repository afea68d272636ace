#!/bin/sh
# Serves model.onnx of this folder with MLServer.   usage: serve.sh PORT [GRPC_PORT]
set -eu
cd "$(dirname "$0")"
. ../settings.sh
MLSERVER_HTTP_PORT="$1" MLSERVER_GRPC_PORT="${2:-$(($1 + 1))}" exec mlserver start .

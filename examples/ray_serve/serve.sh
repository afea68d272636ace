#!/bin/sh
# Serves model.onnx of this folder with two replicas on a local Ray cluster.   usage: serve.sh PORT
set -eu
cd "$(dirname "$0")"
. ../settings.sh

export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0  # despite its name, this keeps Ray on 127.0.0.1 on Linux too
export RAY_USAGE_STATS_ENABLED=0
exec python server.py model.onnx "$1"

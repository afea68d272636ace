"""Writes the models of the whole-model benchmark: NAME.ts.onnx, NAME.dynamo.onnx, and their inputs as NAME.npz.

Needs torch==2.13.0, onnxscript, monai==1.6.2, kornia==0.9.2, transformers==5.27.1, and for raft_small
`pip install --no-deps torchvision==0.28.0`.
"""

from __future__ import annotations

import argparse
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch

from benchmarks.rewrite.model_zoo import MODELS
from benchmarks.rewrite.network_zoo import NETWORKS, TORCHSCRIPT_ONLY
from benchmarks.support.report import select


def export(name: str, exporter: str, folder: Path) -> None:
    torch.manual_seed(0)
    module, inputs = (MODELS | NETWORKS)[name]()  # Anew for each exporter, because some modules keep their grid.
    feeds = {f"in{number}": tensor.numpy() for number, tensor in enumerate(inputs)}
    path = folder / f"{name}.{exporter}.onnx"
    opset = TORCHSCRIPT_ONLY.get(name, 20)
    settings = {"opset_version": opset, "dynamo": exporter == "dynamo", "external_data": False, "verbose": False}
    with torch.no_grad():
        torch.onnx.export(module.eval(), inputs, path, input_names=list(feeds), **settings)
    np.savez(folder / f"{name}.npz", **feeds)
    print(path, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="export only the models whose name contains one of these")
    parser.add_argument("--exporter", choices=["ts", "dynamo"], help="use only this one")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # dynamo cannot export D-FINE's assertion
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in select(MODELS | NETWORKS, arguments.names):
        for exporter in [arguments.exporter] if arguments.exporter else ["ts", "dynamo"]:
            if exporter == "ts" or name not in TORCHSCRIPT_ONLY:
                export(name, exporter, arguments.folder)


if __name__ == "__main__":
    main()

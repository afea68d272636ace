"""Calls the registered CUDA operators on PyTorch's tensors, through the library of tests/cuda/benchmark_api.cc."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from onnx import TensorProto

_ONNX_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.uint8: TensorProto.UINT8,
    torch.int64: TensorProto.INT64,
}
# Members of Tuning in cuda_ops/tuning.h, each changed by itself.
_SETTINGS = (
    ("busy_threads", 1 << 16),
    ("busy_threads", 1 << 20),
    ("team_threads", 0),
    ("team_threads", 1 << 19),
    ("longest_walk", 8),
    ("fuse_gradients", 0),
)


@dataclass(frozen=True)
class Variant:
    """A build of the kernels, with at most one member of its tuning changed. It holds one node at a time."""

    library: ctypes.CDLL
    setting: tuple[str, int] = ("", 0)

    def create(
        self, name: str, attributes: Mapping[str, Any], inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
    ) -> None:
        """The library keeps only the tensors' addresses."""
        self._call("Tune", self.setting[0].encode(), ctypes.c_int64(self.setting[1]))
        for key, value in attributes.items():
            if isinstance(value, str):
                self._call("SetText", key.encode(), value.encode())
            else:
                self._call("SetNumber", key.encode(), ctypes.c_int64(value))
        for tensor in inputs:
            shape = (ctypes.c_int64 * tensor.ndim)(*tensor.shape)
            self._call("AddInput", ctypes.c_void_p(tensor.data_ptr()), _ONNX_TYPES[tensor.dtype], shape, tensor.ndim)
        addresses = (ctypes.c_void_p * len(outputs))(*(tensor.data_ptr() for tensor in outputs))
        self._call("Create", name.encode(), addresses, len(outputs))

    def compute(self, stream: int) -> None:
        self._call("Compute", ctypes.c_void_p(stream))

    def _call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = ctypes.c_char_p
        if error := function(*arguments):
            raise RuntimeError(error.decode())


def load_variants(path: Path) -> dict[str, Variant]:
    """The library as it is, with each setting, and the builds beside it. It comes twice, to show the noise."""
    library = ctypes.CDLL(str(path.resolve()))
    variants = {"default": Variant(library)}
    variants |= {f"{name}={value}": Variant(library, (name, value)) for name, value in _SETTINGS}
    for other in sorted(path.resolve().parent.glob(f"{path.stem}_*{path.suffix}")):
        variants[other.stem.removeprefix(f"{path.stem}_")] = Variant(ctypes.CDLL(str(other)))
    return variants | {"default again": Variant(library)}

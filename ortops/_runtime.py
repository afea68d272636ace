"""Loads the kernel library and registers its operators, through onnxruntime-extensions where that is installed."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import json
import os
import sys
import threading
import weakref
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnxruntime

_LIBRARY_NAME = {"win32": "ortops.dll", "darwin": "libortops.dylib"}.get(sys.platform, "libortops.so")
# Not a mark in the options: the copy that `get_session_options` returns keeps their entries, and loses their operators.
_registered_options: weakref.WeakSet[onnxruntime.SessionOptions] = weakref.WeakSet()
_registration_lock = threading.Lock()


def import_onnxruntime() -> ModuleType:
    """Returns the onnxruntime module, or raises an ImportError that says how to install it."""
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise ImportError(
            "ortops needs ONNX Runtime: run `pip install onnxruntime` (or `pip install onnxruntime-gpu` for CUDA), "
            'or `pip install ".[cpu]"` in the ortops checkout'
        ) from None
    return onnxruntime


@functools.cache
def get_library_path() -> str:
    """Returns the path of the shared library, for servers and C hosts."""
    path = Path(__file__).resolve().parent / "_lib" / _LIBRARY_NAME
    if not path.is_file():
        # A checkout in the working directory hides the installed package, which holds the library.
        for distribution in importlib.metadata.distributions(name="ortops"):
            installed = Path(str(distribution.locate_file(f"ortops/_lib/{_LIBRARY_NAME}")))
            if installed.is_file():
                return str(installed)
        raise ImportError(f'{path} is missing: build it with `pip install ".[cpu]"` in the ortops checkout')
    return str(path)


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(get_library_path())
    library.OrtopsBuildInfo.restype = ctypes.c_char_p
    library.OrtopsAddOperators.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
    library.OrtopsAddOperators.restype = ctypes.c_char_p
    library.OrtopsForwardNextRegistration.argtypes = [ctypes.c_void_p]
    return library


def build_info() -> dict[str, Any]:
    """Describes the library: its version, the instruction set in use and its CUDA support."""
    info: dict[str, Any] = json.loads(_library().OrtopsBuildInfo())
    if "error" in info:
        raise ValueError(info["error"])
    return info


def _find_extensions_library() -> str | None:
    package = importlib.util.find_spec("onnxruntime_extensions")
    if package is None:
        return None
    # Importing it takes seconds where it finds transformers and PyTorch, so try without.
    folders = package.submodule_search_locations
    module = importlib.machinery.PathFinder.find_spec("_extensions_pydll", folders) if folders else None
    if module and module.origin:
        return module.origin
    import onnxruntime_extensions

    return str(onnxruntime_extensions.get_library_path())


@functools.cache
def _add_to_extensions() -> ctypes.CDLL | None:
    runtime = import_onnxruntime()

    # Python has no other way to hand the library ONNX Runtime's API table, which its shape functions need.
    _library().OrtopsSkipNextRegistration()
    runtime.SessionOptions().register_custom_ops_library(get_library_path())

    extensions_path = _find_extensions_library()
    if extensions_path is None:
        return None
    extensions = ctypes.CDLL(extensions_path)
    # Its kernels keep the table of its first registration, which must not be a forwarded one.
    runtime.SessionOptions().register_custom_ops_library(extensions_path)
    if error := _library().OrtopsAddOperators(None, extensions.AddExternalCustomOp):
        raise RuntimeError(error.decode())
    return extensions


def register() -> ctypes.CDLL | None:
    """Adds the operators to onnxruntime-extensions, once, and returns its library if it is installed."""
    with _registration_lock:
        return _add_to_extensions()


def _reset_lock_after_fork() -> None:
    global _registration_lock
    _registration_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock_after_fork)


def is_registered(options: onnxruntime.SessionOptions) -> bool:
    """Tells whether the options have been through `session_options`."""
    return options in _registered_options


def session_options(options: onnxruntime.SessionOptions | None = None) -> onnxruntime.SessionOptions:
    """Returns `options`, or new options, with the operators of ortops registered, and of onnxruntime-extensions.

    Calling it again on the same options is harmless. It replaces
    `register_custom_ops_library(onnxruntime_extensions.get_library_path())`: ONNX Runtime refuses both together.
    """
    extensions = register()
    if options is None:
        options = import_onnxruntime().SessionOptions()
    if not is_registered(options):
        if extensions is not None:
            # Registered directly, onnxruntime-extensions leaks memory for each options object.
            _library().OrtopsForwardNextRegistration(extensions.RegisterCustomOps)
        options.register_custom_ops_library(get_library_path())
        _registered_options.add(options)
    return options

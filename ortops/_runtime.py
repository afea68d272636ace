"""Loads the kernel library and registers its operators, together with those of onnxruntime-extensions."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import inspect
import json
import os
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnxruntime

_LIBRARY_NAME = {"win32": "ortops.dll", "darwin": "libortops.dylib"}.get(sys.platform, "libortops.so")
# Not a mark in the options: the copy that `get_session_options` returns keeps their entries, and loses their operators.
# The values count the Python operators that onnxruntime-extensions had when the options were registered.
_registered_options: weakref.WeakKeyDictionary[onnxruntime.SessionOptions, int] = weakref.WeakKeyDictionary()
_registration_lock = threading.Lock()
_register_library: Callable[[onnxruntime.SessionOptions, Any], None]  # ONNX Runtime's own method
TAKEN = (
    "another library has the domain ai.onnx.contrib on these options, as onnxruntime-extensions does if it was "
    "registered before ortops was imported"
)
_TOO_LATE = (
    "a Python operator was defined after ortops registered onnxruntime-extensions on these options: define it first, "
    "or make new options"
)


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
    library.OrtopsBuildInfo.restype = library.OrtopsCheckMemory.restype = ctypes.c_char_p
    library.OrtopsForwardNextRegistration.argtypes = [ctypes.c_void_p]
    return library


def require_memory(what: str, size: int) -> None:
    """Raises ValueError unless the process can take `size` more bytes."""
    if problem := _library().OrtopsCheckMemory(what.encode(), ctypes.c_uint64(min(size, 2**64 - 1))):
        raise ValueError(problem.decode())


def is_at_least(version: tuple[int, int]) -> bool:
    """Tells whether ONNX Runtime has this version or a later one."""
    return tuple(map(int, import_onnxruntime().__version__.split(".")[:2])) >= version


def build_info() -> dict[str, Any]:
    """Describes the library: its version, the instruction set in use and its CUDA support."""
    info: dict[str, Any] = json.loads(_library().OrtopsBuildInfo())
    if "error" in info:
        raise ValueError(info["error"])
    return info


@functools.cache
def _extensions_path() -> str | None:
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
def _extensions_entry_point() -> Any:
    if (path := _extensions_path()) is None:
        return None
    entry_point = ctypes.CDLL(path).RegisterCustomOps
    # Its kernels keep the API table of its first registration, which must not be a forwarded one.
    _register_library(import_onnxruntime().SessionOptions(), path)
    return entry_point


def _python_operators() -> list[Callable[..., Any]]:
    """Those that onnxruntime-extensions has been given, oldest first."""
    definitions = getattr(sys.modules.get("onnxruntime_extensions._ocos"), "Opdef", None)
    return [each.body for each in list(getattr(definitions, "_odlist", {}).values())]


def _reset_lock_after_fork() -> None:
    global _registration_lock
    _registration_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock_after_fork)


def ensure_registered(options: onnxruntime.SessionOptions) -> bool:
    """Registers our operators unless their domain is taken, and tells whether the options have them now."""
    if not isinstance(options, import_onnxruntime().SessionOptions):
        raise TypeError(f"options must be onnxruntime.SessionOptions, not {type(options).__name__}")
    with _registration_lock:
        count = len(_python_operators())
        if options not in _registered_options:
            _library().OrtopsForwardNextRegistration(_extensions_entry_point())
            try:
                _register_library(options, get_library_path())
            except Exception as error:  # ONNX Runtime's errors share no other base
                if "the domain is taken" in str(error):
                    return False
                raise
            _registered_options[options] = count
        # To make room for a new one, onnxruntime-extensions frees those that the options point to.
        if _registered_options[options] not in (0, count):
            raise RuntimeError(_TOO_LATE)
        return True


def session_options(options: onnxruntime.SessionOptions | None = None) -> onnxruntime.SessionOptions:
    """Returns `options`, or new options, with the operators of ortops registered, and of onnxruntime-extensions.

    Options that have them already are left as they are.
    """
    if options is None:
        options = import_onnxruntime().SessionOptions()
    if not ensure_registered(options):
        raise RuntimeError(f"ortops cannot register its operators: {TAKEN}")
    return options


def own_options() -> onnxruntime.SessionOptions:
    """Returns new options with our operators alone, which no Python operator of the same name can disturb."""
    options = import_onnxruntime().SessionOptions()
    _library()  # keeps it loaded
    _register_library(options, get_library_path())
    return options


def _is_same_file(path: Any, other: str | None) -> bool:
    with contextlib.suppress(OSError, TypeError, ValueError):  # ONNX Runtime says what is wrong with the path
        return other is not None and os.path.samefile(path, other)
    return False


def share_domain() -> None:
    """Makes `register_custom_ops_library` register ortops and onnxruntime-extensions together, and once, given either.

    ONNX Runtime takes their domain only once, and options cannot drop one. The hook that onnxruntime-extensions has
    for other libraries loops for ever on a Python operator with one of our names.
    """
    global _register_library
    ours, options_class = get_library_path(), import_onnxruntime().SessionOptions
    _register_library = inspect.unwrap(options_class.register_custom_ops_library)

    @functools.wraps(_register_library)
    def register_custom_ops_library(options: onnxruntime.SessionOptions, path: Any) -> None:
        if not (_is_same_file(path, ours) or _is_same_file(path, _extensions_path())):
            return _register_library(options, path)
        late = _python_operators()[_registered_options[session_options(options)] :]
        # Importing onnxruntime-extensions defines one, which is no reason to fail.
        if any(getattr(each, "__module__", None) != "onnxruntime_extensions._cuops" for each in late):
            raise RuntimeError(_TOO_LATE)

    options_class.register_custom_ops_library = register_custom_ops_library

"""The C++ host, alone and beside onnxruntime-extensions."""

import os
import shutil
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_extensions
from servers import EXAMPLE_REQUEST, outputs_of, running

from ortops.builders import DOMAIN


def test_the_host_runs_from_the_archive_without_python(cpp_host, bare_library):
    libraries = [Path(mapping.path) for mapping in cpp_host.process.memory_maps()]
    assert bare_library in libraries
    assert [path for path in libraries if "python" in path.name] == []


def test_one_session_uses_both_libraries(examples, host_folder, bare_library):
    folder = shutil.copytree(host_folder, examples / "cpp_host_with_extensions")
    model = onnx.load(folder / "model.onnx")
    model.graph.node.append(onnx.helper.make_node("NegPos", ["warped"], ["negative", "positive"], domain=DOMAIN))
    model.graph.output.append(onnx.helper.make_tensor_value_info("positive", onnx.TensorProto.FLOAT, None))
    onnx.save(model, folder / "model.onnx")

    # The only packaged build of onnxruntime-extensions is its Python module. Loading that needs Python's symbols,
    # though no interpreter starts.
    libpython = Path(sysconfig.get_config_var("LIBDIR"), f"libpython{sysconfig.get_python_version()}.so.1.0")
    assert libpython.is_file(), "this test needs Python's shared library"
    libraries = bare_library, onnxruntime_extensions.get_library_path()
    with running(folder, *libraries, env=os.environ | {"LD_PRELOAD": str(libpython)}) as server:
        outputs = outputs_of(server.post(EXAMPLE_REQUEST))
    np.testing.assert_allclose(outputs, [[[[[3, 2, 1], [6, 5, 4]]]]] * 2, atol=1e-5)

"""What the repaired wheel holds and exposes."""

import re
import subprocess
import zipfile

import pytest


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def inspect_library(unpacked, *command):
    return subprocess.check_output([*command, unpacked / "ortops/_lib/libortops.so"], text=True)


def test_one_manylinux_wheel_serves_every_python(wheel):
    assert "-py3-none-manylinux" in wheel.name


def test_only_the_declared_entry_points_are_exported(unpacked):
    declared = re.findall(r"^ORTOPS_EXPORT .*?(\w+)\(", (unpacked / "ortops/_lib/ortops.h").read_text(), re.MULTILINE)
    exported = inspect_library(unpacked, "nm", "--dynamic", "--defined-only", "--format=just-symbols").split()
    assert "RegisterCustomOps" in declared
    assert sorted(exported) == sorted(declared)


def test_only_system_libraries_are_needed(unpacked):
    needed = set(re.findall(r"NEEDED\s+lib(\S+?)\.so", inspect_library(unpacked, "objdump", "--private-headers")))
    assert {"c"} <= needed <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "stdc++"}


def test_licences_and_type_marker_are_shipped(unpacked):
    (licences,) = unpacked.glob("*.dist-info/licenses")
    shipped = {path.name for path in licences.rglob("*")}
    assert {"LICENSE", "NOTICE.md", "Apache-2.0.txt", "onnxruntime.txt"} <= shipped
    assert (unpacked / "ortops/py.typed").is_file()


def test_nothing_but_the_package_is_installed(unpacked):
    assert {path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"} == {"ortops"}

"""What each system's wheel and archive hold, and what their library needs and exposes."""

import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import zipfile
from collections import namedtuple

import lief
import pytest

System = namedtuple("System", ["tag", "library", "platform"])  # the last as uv calls it
SYSTEMS = {
    "linux-x86_64": System("manylinux_2_28_x86_64", "libortops.so", "x86_64-manylinux_2_28"),
    "linux-aarch64": System("manylinux_2_28_aarch64", "libortops.so", "aarch64-manylinux_2_28"),
    "windows-x86_64": System("win_amd64", "ortops.dll", "x86_64-pc-windows-msvc"),
    "macos-arm64": System("macosx_13_0_arm64", "libortops.dylib", "aarch64-apple-darwin"),
}
LICENCES = {"LICENSE", "NOTICE.md", "Apache-2.0.txt", "onnxruntime.txt", "mingw-w64.txt", "zig.txt"}
each_system = pytest.mark.parametrize("system", SYSTEMS)


def wheel_of(system, checkout):
    (path,) = checkout.glob(f"wheelhouse/*-py3-none-{SYSTEMS[system].tag}.whl")
    return path


@pytest.fixture(scope="module")
def unpacked(checkout, tmp_path_factory):
    """A folder with each system's wheel, under the system's name."""
    folder = tmp_path_factory.mktemp("wheels")
    for system in SYSTEMS:
        shutil.unpack_archive(wheel_of(system, checkout), folder / system, "zip")
    return folder


def library(unpacked, system):
    return unpacked / system / "ortops/_lib" / SYSTEMS[system].library


@each_system
def test_the_package_and_nothing_else_is_installed(system, unpacked):
    (metadata,) = (unpacked / system).glob("*.dist-info")
    assert f"Tag: py3-none-{SYSTEMS[system].tag}" in (metadata / "WHEEL").read_text().splitlines()
    assert {path.name for path in (metadata / "licenses").rglob("*")} >= LICENCES
    assert {path.name for path in (unpacked / system).iterdir()} == {"ortops", metadata.name}
    assert {path.name for path in library(unpacked, system).parent.iterdir()} == {"ortops.h", SYSTEMS[system].library}
    assert (unpacked / system / "ortops/py.typed").is_file()


@pytest.mark.parametrize("system", ["linux-x86_64", "linux-aarch64"])
def test_auditwheel_accepts_the_tag(system, checkout):
    command = [sys.executable, "-m", "auditwheel", "show", "--json", wheel_of(system, checkout)]
    tag = json.loads(subprocess.check_output(command))["overall_tag"]
    assert int(re.fullmatch(r"manylinux_2_(\d+)_\w+", tag)[1]) <= 28


@pytest.mark.parametrize("system", ["windows-x86_64", "macos-arm64"])
def test_delvewheel_and_delocate_have_nothing_to_add(system, checkout, tmp_path):
    wheel = wheel_of(system, checkout)
    subprocess.run([sys.executable, "-m", "repairwheel", "--output-dir", tmp_path, wheel], check=True)

    def files(path):
        with zipfile.ZipFile(path) as archive:
            return {name for name in archive.namelist() if ".dist-info/" not in name and not name.endswith("/")}

    assert files(tmp_path / wheel.name) == files(wheel)


@each_system
def test_the_archive_holds_the_wheels_library(system, unpacked, checkout, tmp_path):
    (archive,) = checkout.glob(f"wheelhouse/*-{system}.*")
    shutil.unpack_archive(archive, tmp_path)
    folder, ours = tmp_path / archive.stem, library(unpacked, system)
    assert (folder / "lib" / ours.name).read_bytes() == ours.read_bytes()
    assert {path.name for path in folder.rglob("*") if path.is_file()} == {ours.name, "ortops.h", *LICENCES}


@each_system
def test_only_the_declared_entry_points_are_exported(system, unpacked):
    """They are all C, so the library's own C++ runtime meets no other."""
    path = library(unpacked, system)
    declared = re.findall(r"^ORTOPS_EXPORT .*?(\w+)\(", path.with_name("ortops.h").read_text(), re.MULTILINE)
    binary = lief.parse(path)
    exported = binary.exported_functions if system.startswith("windows") else binary.exported_symbols
    assert "RegisterCustomOps" in declared
    names = {each.name.removeprefix("_") for each in exported}
    if system.startswith("macos"):  # where a process shares one `new` and `delete`, and the linker adds two marks
        names = {name for name in names if not name.startswith(("_Zn", "_Zd"))} - {"__dso_handle", "_mh_dylib_header"}
    assert names == set(declared)


@pytest.mark.parametrize(("system", "machine"), [("linux-x86_64", "X86_64"), ("linux-aarch64", "AARCH64")])
def test_linux_needs_only_what_every_distribution_has(system, machine, unpacked):
    binary = lief.ELF.parse(library(unpacked, system))
    assert binary.header.machine_type.name == machine
    needed = {name.partition(".so")[0] for name in binary.libraries if not name.startswith("ld-linux")}
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s"}
    tags = lief.ELF.DynamicEntry.TAG
    assert not binary.has(tags.RPATH)
    assert not binary.has(tags.RUNPATH)
    assert lief.ELF.DynamicEntryFlags.FLAG.NODELETE in binary.get(tags.FLAGS_1).flags
    largest_page = 1 << 16 if machine == "AARCH64" else 1 << 12
    assert min(each.alignment for each in binary.segments if each.type.name == "LOAD") >= largest_page


def test_windows_needs_only_its_own_dlls(unpacked):
    binary = lief.PE.parse(library(unpacked, "windows-x86_64"))
    assert binary.header.machine.name == "AMD64"
    assert {name.lower() for name in binary.libraries if not name.startswith("api-ms-win-crt-")} == {"kernel32.dll"}


@pytest.fixture(scope="module")
def dylib(unpacked):
    return lief.parse(library(unpacked, "macos-arm64"))


def test_macos_needs_only_its_own_libraries_and_what_the_tag_says(dylib):
    assert dylib.header.cpu_type.name == "ARM64"
    assert list(dylib.build_version.minos) == [13, 0, 0]
    assert {each.name for each in dylib.libraries} == {"@rpath/libortops.dylib", "/usr/lib/libSystem.B.dylib"}
    assert {each.library_ordinal for each in dylib.imported_symbols} == {1}  # none is left to a search by name


def test_the_signature_covers_the_dylib(dylib, unpacked):
    """Apple silicon kills a process that loads a page which the signature's code directory does not list."""
    content, start = library(unpacked, "macos-arm64").read_bytes(), dylib.code_signature.data_offset
    magic, _, _, slot, offset = struct.unpack_from(">5I", content, start)
    assert (magic, slot) == (0xFADE0CC0, 0)
    directory = content[start + offset :]
    magic, flags, hashes, count, limit, page_bits = struct.unpack_from(">I8xII8xII3xB", directory)
    assert (magic, limit) == (0xFADE0C02, start)
    assert flags & 2  # ad hoc
    pages = [content[at : min(at + (1 << page_bits), limit)] for at in range(0, limit, 1 << page_bits)]
    assert directory[hashes : hashes + 32 * count] == b"".join(hashlib.sha256(page).digest() for page in pages)


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13", "3.14"])
@each_system
def test_the_requirements_resolve_to_wheels(system, python, checkout):
    wheel = wheel_of(system, checkout)
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary", ":all:", "--no-python-downloads"]
    command += ["--python-platform", SYSTEMS[system].platform, "--python-version", python]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0" if python == "3.14" else "13.0"}  # as ONNX Runtime asks
    pins = subprocess.check_output(command, input=f"ortops[cpu] @ {wheel.as_uri()}", env=env, text=True)
    assert "onnxruntime==" in pins
    assert ("onnxruntime-extensions==" in pins) == (python != "3.14")

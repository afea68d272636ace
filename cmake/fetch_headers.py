"""Downloads the headers of one dependency from conda-forge: no PyPI wheel ships them.

usage: fetch_headers.py {onnxruntime,highway} FOLDER
"""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from rattler import Client, Gateway
from rattler.package_streaming import download_and_extract

# Only headers are used, so the linux-64 packages serve every platform.
PACKAGES = {
    "onnxruntime": (
        "onnxruntime-cpp ==1.20.1 *_cpu",
        "7f922be30f5aa09c14ca836f69dc31114d20fbcc44271eb7b4ee4a73c3693541",
    ),
    "highway": ("libhwy ==1.4.0", "8b70955d5e9a49d08945d4f8e2eab855b2efa5fce9cb9bc5e75d86764e6f2f38"),
}


async def fetch(spec: str, sha256: str, folder: Path) -> None:
    digest = bytes.fromhex(sha256)
    found = await Gateway().query(["conda-forge"], ["linux-64"], [spec], recursive=False)
    urls = [record.url for records in found for record in records if record.sha256 == digest]
    if not urls:
        raise LookupError(f"conda-forge has no '{spec}' with SHA-256 {sha256}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        actual, _ = await download_and_extract(Client(), urls[0], Path(scratch), digest)
        if actual != digest:
            raise ValueError(f"'{spec}' arrived with SHA-256 {actual.hex()}, not {sha256}")
        shutil.move(Path(scratch) / "include", folder)


if __name__ == "__main__":
    asyncio.run(fetch(*PACKAGES[sys.argv[1]], Path(sys.argv[2])))
    os._exit(0)  # rattler's worker threads can abort an interpreter that is shutting down

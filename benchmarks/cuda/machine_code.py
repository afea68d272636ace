"""Reads each CUDA kernel's registers, and the loads that a thread has in flight, from its machine code.

It needs no GPU, but cuobjdump and nvdisasm on the PATH: `pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm`.
"""

from __future__ import annotations

import argparse
import re
import subprocess
from pathlib import Path

Listing = dict[int, str]  # instructions by address


def _dump(binary: Path, architecture: str, what: str) -> str:
    command = ["cuobjdump", what, f"--gpu-architecture=sm_{architecture}", str(binary)]
    mangled = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return subprocess.run(["c++filt"], input=mangled, check=True, stdout=subprocess.PIPE).stdout.decode()


def _by_kernel(dump: str) -> dict[str, str]:
    dump = re.sub(r"\w+::|\(anonymous namespace\)::", "", dump)
    _, *parts = re.split(r"Function :? ?void \w*Entry<.*?\(Kernel<(.*?) ?>\)", dump)
    return {name.replace(" ", ""): text for name, text in zip(parts[::2], parts[1::2], strict=True)}


def _main_loop(listing: Listing) -> list[str]:
    """Of the loops that load and hold no other such loop, the one with the most loads."""

    def body(loop: range) -> list[str]:
        return [text for address, text in listing.items() if address in loop]

    def loads(loop: range) -> int:
        return sum("LDG" in text for text in body(loop))

    branches = {address: re.search(r"\bBRA\b.*(0x\w+)", text) for address, text in listing.items()}
    loops = [range(int(target[1], 16), address + 1) for address, target in branches.items() if target]
    loops = [loop for loop in loops if loads(loop)]
    innermost = [a for a in loops if not any(b != a and b[0] in a and b[-1] in a for b in loops)]
    return body(max(innermost, key=loads, default=range(0)))


def _loads_between_waits(loop: list[str]) -> list[int]:
    """A thread waits when it uses a register that is being loaded. Then all its earlier loads count as done."""
    batches, awaited = [0], set[int]()
    for text in loop:
        registers = [int(number) for number in re.findall(r"\bR(\d+)", text)]
        load = re.search(r"\bLDG\S*", text)
        if awaited.intersection(registers[1:]):
            batches.append(0)
            awaited.clear()
        if load:
            words = 4 if ".128" in load[0] else 2 if ".64" in load[0] else 1
            awaited.update(range(registers[0], registers[0] + words))
            batches[-1] += 1
    return [count for count in batches if count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="libortops.so, or an object or cubin file")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the kernels' names")
    parser.add_argument("--architecture", default="90")
    arguments = parser.parse_args()
    resources = _by_kernel(_dump(arguments.binary, arguments.architecture, "--dump-resource-usage"))
    print("| kernel | registers | instructions in its main loop | loads between waits |\n|---|---|---|---|")
    for name, code in sorted(_by_kernel(_dump(arguments.binary, arguments.architecture, "--dump-sass")).items()):
        if re.search(arguments.pattern, name):
            loop = _main_loop({int(at, 16): text for at, text in re.findall(r"/\*(\w+)\*/\s+(.*?);", code)})
            registers = re.findall(r"REG:(\d+)", resources[name])[0]
            print(f"| {name} | {registers} | {len(loop)} | {' '.join(map(str, _loads_between_waits(loop)))} |")


if __name__ == "__main__":
    main()

"""The pytest plugin of `make check`: it runs every test function, with one of its sets of parameters."""

import collections
import zlib

# These fill gigabytes, repeat whole files in other processes, or draw hundreds of graphs.
SLOW = ("test_huge_tensors.py", "on_another_instruction_set", "test_differential.py", "test_random_graphs.py")


def pytest_collection_modifyitems(config, items):
    functions = collections.defaultdict(list)
    for item in items:
        if not any(name in item.nodeid for name in SLOW) and not item.get_closest_marker("cuda"):
            functions[item.path, item.originalname].append(item)
    # By name, so that a new test or parameter does not push others out.
    kept = {min(forms, key=lambda item: zlib.crc32(item.name.encode())) for forms in functions.values()}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]

"""The pytest plugin of `make check`: it keeps the first test of each file, and every tenth after it."""

from collections import Counter

STRIDE = 10
# These fill gigabytes, or repeat whole files in other processes.
SLOW = ("test_huge_tensors.py", "test_kernels_on_another_instruction_set")


def pytest_collection_modifyitems(config, items):
    seen, kept, dropped = Counter(), [], []
    for item in items:
        if any(name in item.nodeid for name in SLOW):
            dropped.append(item)
            continue
        (dropped if seen[item.path] % STRIDE else kept).append(item)
        seen[item.path] += 1
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept

"""Runs a function in a process of its own, and reads that process's memory."""

import multiprocessing
import re
from pathlib import Path


def _send_outcome(connection, function, arguments):
    try:
        connection.send((function(*arguments), None))
    except Exception as error:
        connection.send((None, f"{type(error).__name__}: {error}"))


def call_in_child(function, *arguments, method="spawn"):
    """Returns the function's result. A crash, an exception or a hang in the child fails the test."""
    context = multiprocessing.get_context(method)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_outcome, args=(sender, function, arguments))
    child.start()
    sender.close()
    try:
        assert receiver.poll(300), "the child hangs"
        result, error = receiver.recv()
        child.join(60)
    finally:
        child.kill()
    assert error is None, error
    assert child.exitcode == 0
    return result


def memory_bytes(field):
    """A line of /proc/self/status, such as VmRSS."""
    return 1024 * int(re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[1])

"""The time and memory of a command, in a process of its own."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost_of(command: Sequence[object]) -> Cost:
    """A child's peak starts from its parent's size, so a small Python in between does the measuring."""
    printed = subprocess.run([sys.executable, __file__, *map(str, command)], check=True, stdout=subprocess.PIPE).stdout
    return Cost(*map(float, printed.split()))


def titra_cost(line: str) -> Cost:
    return cost_of([sys.executable, "-m", "titra", *line.split()])


if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
    print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
    sys.exit(os.waitstatus_to_exitcode(status))

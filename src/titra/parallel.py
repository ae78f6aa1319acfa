"""The one parallel map: threads over kernels that release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TypeVar

from titra.errors import SettingError

Item = TypeVar("Item")
Result = TypeVar("Result")
Shared = TypeVar("Shared")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_jobs: ContextVar[int] = ContextVar("jobs", default=CORES)


@contextmanager
def workers(jobs: int | None) -> Iterator[None]:
    """Use `jobs` threads inside the block. -1 is every core, -2 all but one; None changes nothing."""
    if jobs == 0:
        raise SettingError("jobs cannot be 0. Give a number of threads, or -1 for every core.")
    token = _jobs.set(_jobs.get() if jobs is None else jobs if jobs > 0 else max(1, CORES + 1 + jobs))
    try:
        yield
    finally:
        _jobs.reset(token)


def threads() -> int:
    """The number in force, for a library that runs its own."""
    return _jobs.get()


@cache
def _pool(jobs: int, process: int) -> ThreadPoolExecutor:
    # Kept between calls because a Bellman sweep is shorter than a pool's start. Threads do not survive a
    # fork, hence one pool a process. A map inside a worker runs in place, so nesting cannot deadlock.
    return ThreadPoolExecutor(jobs, "titra", initializer=_jobs.set, initargs=(1,))


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order. Results never depend on the number of threads."""
    items = list(items)
    if _jobs.get() == 1 or len(items) < 2:
        return [function(item) for item in items]
    return list(_pool(_jobs.get(), os.getpid()).map(function, items))


def distribute(function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]) -> list[Result]:
    """`function(shared, item)` of each item, in order, for pieces of work large enough to leave the process."""
    return parallel_map(partial(function, shared), items)


def spans(length: int, least: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into a span for each thread, none shorter than `least`."""
    count = max(1, min(_jobs.get(), length // max(least, 1)))
    return [(length * part // count, length * (part + 1) // count) for part in range(count)]

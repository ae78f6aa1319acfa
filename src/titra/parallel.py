"""The one parallel map: threads over kernels that release the GIL, or a cluster for whole jobs."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from threading import Event, Lock, get_ident
from typing import Any, TypeAlias, TypeVar

from titra.errors import SettingError
from titra.progress import stage

Item = TypeVar("Item")
Result = TypeVar("Result")
Shared = TypeVar("Shared")
# Takes a function, what its jobs share, their items and how many fit on a machine. Yields (place, result) as they end.
Remote: TypeAlias = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any], int], Iterator[tuple[int, Any]]]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Jobs run side by side only while they need less than this together.
_ROOM = 2 << 30

_jobs: ContextVar[int] = ContextVar("jobs", default=CORES)
# None outside the pool.
_interrupted: ContextVar[Event | None] = ContextVar("interrupted", default=None)
remote: ContextVar[Remote | None] = ContextVar("remote", default=None)


class _SerialBlas:
    """One thread for NumPy's matrix products, while any thread is in the block.

    Their last digits depend on the number of threads, which differs between machines and on a cluster's workers.
    """

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


@cache
def _libraries() -> Any:
    import numpy  # noqa: F401 (only libraries that are loaded can be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_serial_blas = _SerialBlas()


@contextmanager
def workers(jobs: int | None) -> Iterator[None]:
    """Use `jobs` threads inside the block. -1 is every core, -2 all but one; None changes nothing."""
    if jobs == 0:
        raise SettingError("jobs cannot be 0. Give a number of threads, or -1 for every core.")
    token = _jobs.set(_jobs.get() if jobs is None else jobs if jobs > 0 else max(1, CORES + 1 + jobs))
    try:
        with _serial_blas:
            yield
    finally:
        _jobs.reset(token)


def threads() -> int:
    """The number in force, for a library that runs its own."""
    return _jobs.get()


def ahead(parts: Iterator[Item]) -> Generator[Item, None, None]:
    """The same parts, each made on another thread while the one before is in use."""
    if threads() == 1:
        yield from parts
        return
    context = copy_context()
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(context.run, lambda: list(islice(parts, 1)))
        while made := coming.result():
            coming = maker.submit(context.run, lambda: list(islice(parts, 1)))
            yield made[0]


def stop_if_interrupted() -> None:
    """Ctrl-C reaches only the main thread. Every map calls this, and so should a long loop that has no map in it."""
    if (interrupted := _interrupted.get()) and interrupted.is_set():
        raise CancelledError


class _Pool:
    def __init__(self, size: int) -> None:
        self._size, self._executor, self._busy = size, ThreadPoolExecutor(size, "titra"), set[int]()

    @property
    def idle(self) -> int:
        return self._size - len(self._busy)

    def start(self, work: Callable[[], None], interrupted: Event) -> Future[None]:
        def run() -> None:
            _interrupted.set(interrupted)
            self._busy.add(get_ident())
            try:
                work()
            finally:
                self._busy.discard(get_ident())

        return self._executor.submit(copy_context().run, run)


@cache
def _pool(jobs: int, process: int) -> _Pool:
    # Kept between calls because a Bellman sweep is shorter than a pool's start. Threads do not survive a
    # fork, hence one pool a process.
    return _Pool(jobs)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None) -> list[Result]:
    """`function` of each item, in order. Neither the results nor the error raised depend on the number of threads.

    A map inside a map does its own work, helped by whichever threads are idle. So a few long jobs fill the cores.
    """
    stop_if_interrupted()
    if len(items := list(items)) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    order, errors, helpers = iter(range(len(items))), dict[int, Exception](), list[Future[None]]()
    width, pool = min(_jobs.get(), len(items), at_once or len(items)), _pool(_jobs.get(), os.getpid())
    interrupted = _interrupted.get() or Event()

    def work(before_each: Callable[[], None] = lambda: None) -> None:
        while not errors and (place := next(order, None)) is not None:
            stop_if_interrupted()
            before_each()
            try:
                results[place] = function(items[place])
            except Exception as error:
                errors[place] = error

    def recruit() -> None:
        helpers.extend(pool.start(work, interrupted) for _ in range(min(pool.idle, width - 1 - len(helpers))))

    if width < 2:
        work()
    elif _interrupted.get():
        work(recruit)
        # Waiting only for those that have started cannot deadlock.
        for helper in [helper for helper in helpers if not helper.cancel()]:
            helper.result()
    else:
        try:
            for helper in [pool.start(work, interrupted) for _ in range(width)]:
                helper.result()
        finally:
            interrupted.set()
    if errors:
        raise errors[min(errors)]
    return results


def side_by_side(memory: int) -> int:
    """How many jobs may run at once, if each needs so many bytes."""
    return max(1, _ROOM // max(memory, 1))


def distribute(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    *,
    label: str = "Working",
    memory: int = 0,
    finished: Callable[[int, Result], None] = lambda place, result: None,
) -> list[Result]:
    """`function(shared, item)` of each item, in order, for pieces of work large enough to leave the process.

    `memory` is roughly the bytes that one job needs. Large ones take turns, with the threads inside them.
    `finished` is called in this process as each job ends.
    """
    items, at_once, results = list(items), side_by_side(memory), {}
    with _serial_blas, stage(label, len(items)) as advance:

        def record(place: int, result: Result) -> None:
            results[place] = result
            finished(place, result)
            advance()

        if items and (run := remote.get()) and not _interrupted.get():
            for place, result in run(function, shared, items, at_once):
                record(place, result)
        else:
            parallel_map(lambda place: record(place, function(shared, items[place])), range(len(items)), at_once)
    return [results[place] for place in range(len(items))]


def spans(length: int, least: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into a span for each thread, none shorter than `least`."""
    count = max(1, min(_jobs.get(), length // max(least, 1)))
    return [(length * part // count, length * (part + 1) // count) for part in range(count)]

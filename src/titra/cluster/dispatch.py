"""The caller's side of a cluster: connecting, checking the workers, and handing out jobs."""

import logging
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, Self

import cloudpickle
from distributed import Client, Future, KilledWorker, Security
from distributed.comm import CommClosedError, get_address_host_port

from titra.cluster import tasks
from titra.errors import SettingError, TitraError
from titra.identity import VERSIONS
from titra.progress import stage

_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_LOOKS = 0.1
_SAME_EVERYWHERE = "Start the scheduler and the workers from the same environment as this program."


@contextmanager
def connected(scheduler: object) -> Iterator[Client]:
    if isinstance(scheduler, Client) and not scheduler.asynchronous:
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise SettingError(f"scheduler must be a Dask Client or an address such as tcp://host:8786, not {scheduler!r}.")
    try:
        # Asked first, because a Client that fails on either holds up the program's exit.
        get_address_host_port(scheduler)
        if scheduler.startswith(("tls:", "wss:")) and not Security().get_connection_args("client")["ssl_context"]:
            raise ValueError("Dask's configuration names no TLS certificates")
        client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise SettingError(
            f"Cannot reach a Dask scheduler at {scheduler}: {str(error).rstrip('.')}. "
            "Give the address that `dask scheduler` prints, such as tcp://host:8786."
        ) from error
    try:
        yield client
    finally:
        # Closing after the scheduler has died logs a traceback, on top of our own message.
        log = logging.getLogger("distributed.client")
        disabled, log.disabled = log.disabled, True
        client.close()
        log.disabled = disabled


class Dispatcher:
    """Hands each job to the least busy worker. Left alone, Dask would pile them on the one that has the data."""

    def __init__(self, client: Client, patience: float) -> None:
        self._client, self._patience, self._checked = client, patience, set[str]()
        self._shared: object = None
        self._source: Future[tasks.Box] | None = None
        self._copies: dict[str, Future[tasks.Box]] = {}

    def __enter__(self) -> Self:
        with self._explained():
            try:
                self._client.run_on_scheduler(resolve_name, "titra.cluster.tasks:__name__")
            except ImportError as error:
                raise SettingError(f"The scheduler lacks this version of titra. {_SAME_EVERYWHERE}") from error
            self._workers()
        return self

    def __exit__(self, *_: object) -> None:
        self._forget()

    def run(
        self, function: Callable[[Any, Any], Any], shared: object, items: Sequence[Any], at_once: int
    ) -> Iterator[tuple[int, Any]]:
        """Each job's place and result, as they end. The error raised is the earliest item's, as it is locally."""
        waiting, errors = deque(enumerate(items)), {}
        running: dict[Future[bytes], tuple[int, str]] = {}
        try:
            with self._explained():
                self._share(shared)
                while waiting or running:
                    slots = {worker: min(threads, at_once) for worker, threads in self._workers().items()}
                    while waiting and (worker := _least_busy(slots, [worker for _, worker in running.values()])):
                        place, item = waiting.popleft()
                        job = cloudpickle.dumps((function, item))
                        running[self._submit(worker, tasks.work, self._copy_on(worker), job, at_once)] = place, worker
                    time.sleep(_SECONDS_BETWEEN_LOOKS)
                    for future in [future for future in running if future.status not in ("pending", "lost")]:
                        outcome: tasks.Outcome = cloudpickle.loads(future.result())
                        place, _ = running.pop(future)
                        for warning in outcome.warnings:
                            warnings.warn(warning, stacklevel=2)
                        if outcome.error:
                            errors[place] = outcome.error
                            waiting.clear()
                        else:
                            yield place, outcome.result
        finally:
            for future in running:
                future.release()
        if errors:
            raise errors[min(errors)]

    def _share(self, shared: object) -> None:
        """Upload it, unless the last jobs shared the same."""
        if self._source is None or shared is not self._shared:
            self._forget()
            # A task, because Dask computes a lost task again, and cannot bring back what was scattered.
            self._source, self._shared = self._submit(None, tasks.unpack, cloudpickle.dumps(shared)), shared

    def _copy_on(self, worker: str) -> "Future[tasks.Box]":
        if worker not in self._copies:
            self._copies[worker] = self._submit(worker, tasks.keep, self._source)
        return self._copies[worker]

    def _forget(self) -> None:
        for future in filter(None, [self._source, *self._copies.values()]):
            future.release()
        self._shared, self._source, self._copies = None, None, {}

    def _submit(self, worker: str | None, task: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(task, *arguments, pure=False, workers=worker, allow_other_workers=bool(worker))

    def _workers(self) -> dict[str, int]:
        """The threads of each worker that is there now."""
        present = self._client.nthreads() or self._first_workers()
        if new := sorted(present.keys() - self._checked):
            # Asked through the standard library, which a worker has even if it has no titra.
            answers = self._client.run(resolve_name, "titra.identity:VERSIONS", workers=new, on_error="return")
            for worker, theirs in answers.items():
                # One that has just died gives no answer, and will be gone at the next look.
                if not isinstance(theirs, OSError):
                    _require_same(worker, theirs)
                    self._checked.add(worker)
        return {worker: threads for worker, threads in present.items() if worker in self._checked}

    def _first_workers(self) -> dict[str, int]:
        # An adaptive cluster starts a worker only while a task waits for one.
        demand, deadline = self._submit(None, int), time.monotonic() + self._patience
        try:
            with stage("Waiting for a worker"):
                while not (present := self._client.nthreads()):
                    if time.monotonic() > deadline:
                        raise TitraError(
                            f"The cluster has had no workers for {self._patience:g} s. Start some with "
                            "`dask worker ADDRESS`, or wait until the queue has, and run this again."
                        )
                    time.sleep(_SECONDS_BETWEEN_LOOKS)
                return present
        finally:
            demand.release()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise TitraError(
                "Workers kept dying on one job, most likely for want of memory. Give each worker more."
            ) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise TitraError("The connection to the cluster is closed. Start it, and run this again.") from error


def _least_busy(slots: dict[str, int], busy: Sequence[str]) -> str | None:
    load = Counter(busy)
    free = [worker for worker in slots if load[worker] < slots[worker]]
    return min(free, key=lambda worker: (load[worker] + 1) / slots[worker], default=None)


def _require_same(worker: str, theirs: dict[str, str] | Exception) -> None:
    if isinstance(theirs, Exception):
        raise SettingError(f"The worker at {worker} lacks this version of titra ({theirs}). {_SAME_EVERYWHERE}")
    for name, ours in VERSIONS.items():
        if theirs.get(name) != ours:
            raise SettingError(
                f"The worker at {worker} has {name} {theirs.get(name)}, and this program has {ours}. {_SAME_EVERYWHERE}"
            )

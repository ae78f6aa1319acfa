"""What runs on a worker. Jobs travel as bytes, so that Dask neither searches them for futures nor logs their data."""

import warnings
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from threading import Semaphore
from typing import Any

import cloudpickle
from distributed import get_worker

from titra.errors import TitraError, TitraWarning
from titra.parallel import workers

_heard: ContextVar[list[TitraWarning] | None] = ContextVar("heard", default=None)


@dataclass(frozen=True, eq=False, repr=False)
class Box:
    content: Any


@dataclass
class Outcome:
    result: Any = None
    error: Exception | None = None
    warnings: list[TitraWarning] = field(default_factory=list)


def unpack(shared: bytes) -> Box:
    return Box(cloudpickle.loads(shared))


def keep(shared: Box) -> Box:
    """The same object under this worker's own key. Dask drops the spare copies of a key that several hold."""
    return shared


def work(shared: Box, job: bytes, at_once: int) -> bytes:
    """The job's Outcome. All the jobs on a worker share one pool of its threads."""
    (function, item), outcome = cloudpickle.loads(job), Outcome()
    _listen()
    token = _heard.set(outcome.warnings)
    try:
        with _turns(at_once), workers(get_worker().state.nthreads):
            outcome.result = function(shared.content, item)
    except TitraError as error:
        outcome.error = error
    finally:
        _heard.reset(token)
    return cloudpickle.dumps(outcome)


@cache
def _turns(at_once: int) -> Semaphore:
    """A lost worker's large job may land on one that is already full."""
    return Semaphore(at_once)


def _listen() -> None:
    # `catch_warnings` would mix up the jobs that run side by side.
    if getattr(warnings.showwarning, "func", None) is not _hear:
        warnings.filterwarnings("always", category=TitraWarning, append=True)
        warnings.showwarning = partial(_hear, warnings.showwarning)


def _hear(show: Any, message: Warning | str, *details: Any, **named: Any) -> None:
    if (heard := _heard.get()) is not None and isinstance(message, TitraWarning):
        heard.append(message)
    else:
        show(message, *details, **named)

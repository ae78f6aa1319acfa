"""Spreading a study's jobs over a Dask cluster. Dask is imported only once a scheduler is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeAlias

from titra.errors import SettingError
from titra.parallel import remote

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client | None"


@contextmanager
def on_cluster(scheduler: Scheduler, *, wait: float = 30) -> Iterator[None]:
    """Run the block's studies on the workers of `scheduler`, a Dask client or an address. None changes nothing.

    A cluster that has no workers is given `wait` seconds to get one. A client that was passed in stays open.
    """
    if scheduler is None:
        yield
        return
    if find_spec("distributed") is None:
        raise SettingError("A cluster needs Dask. Install titra with its extra, titra[cluster], or give no scheduler.")
    from titra.cluster.dispatch import Dispatcher, connected

    with connected(scheduler) as client, Dispatcher(client, wait) as dispatcher:
        token = remote.set(dispatcher.run)
        try:
            yield
        finally:
            remote.reset(token)

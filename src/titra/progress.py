"""Progress bars. Long steps announce themselves here, and are silent unless the caller asked to see them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def show_progress(show: bool = True) -> Iterator[None]:
    """Draw bars on standard error for the work inside the block, if that is a terminal or a notebook."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if not show or _display.get() or not (console.is_terminal or console.is_jupyter):
        yield
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def stage(description: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """A bar for the block. Call what it yields after each of the `steps`."""
    display = _display.get()
    if display is None:
        yield lambda: None
        return
    task = display.add_task(description, total=steps)
    try:
        yield lambda: display.advance(task)
    finally:
        display.remove_task(task)
        # At once, or whatever is printed next would land on the stale bar.
        display.refresh()

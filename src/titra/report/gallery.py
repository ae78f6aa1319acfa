"""A report's figures one by one, for a notebook. Matplotlib is imported only when one is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

from titra.data.names import listing
from titra.errors import SettingError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each takes the results as `results.json` holds them, and gives None if they have nothing for it to show.
Drawing: TypeAlias = "Callable[[dict[str, Any]], Figure | None]"
Gallery: TypeAlias = "dict[str, Callable[[], Figure | None]]"


def gallery(drawings: Iterable[Drawing], results: dict[str, Any]) -> Gallery:
    return {draw.__name__: partial(draw, results) for draw in drawings}


class HasFigures(ABC):
    """For a result whose report has figures."""

    @abstractmethod
    def _gallery(self) -> Gallery: ...

    @cached_property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        return [name for name, draw in self._gallery().items() if draw()]

    def figure(self, name: str) -> "Figure":
        """Draw one of the report's figures.

        Parameters
        ----------
        name : str
            One of `figures`.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows as it is. Change it through its `axes`, and write it with `savefig`.
        """
        from titra.report.style import for_a_notebook

        if (draw := self._gallery().get(name)) and (figure := for_a_notebook(draw)):
            return figure
        remedy = f"It has {listing(self.figures, 12)}." if self.figures else "It has none."
        raise SettingError(f"This report has no figure {name!r}. {remedy}")

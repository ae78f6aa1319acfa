"""The settings of the genetic search."""

from dataclasses import dataclass

from titra.errors import SettingError, require_whole


@dataclass(frozen=True)
class Search:
    """The genetic search of ``protocol="paper"``. A subject costs `population` x `generations` simulations.

    Attributes
    ----------
    tolerance : float
        The share of its value by which each weight may move.
    population : int
        The candidates in each generation.
    generations : int
        How many generations each subject gets.
    """

    tolerance: float = 0.1
    population: int = 64
    generations: int = 300

    def __post_init__(self) -> None:
        # From 1 on, a weight could lose its sign.
        if not 0 < self.tolerance < 1:
            raise SettingError(f"tolerance must lie between 0 and 1, as 0.1 for 10%, not {self.tolerance!r}.")
        require_whole("population", self.population, 4, 1_000)
        require_whole("generations", self.generations, 1, 100_000)

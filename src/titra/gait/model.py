"""What every fitted gait model offers, whichever method fitted it."""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from titra.arrays import Array, Floats
from titra.atomic import write_files
from titra.data.names import listing
from titra.errors import SettingError, require_whole
from titra.gait.storage import FILE
from titra.gait.treatments import PEAK_MINUTES, Treatment
from titra.gait.walks.cohort import Cohort
from titra.version import __version__

MOST_SIMULATED = 10_000_000


def random_for(subject: str, seed: int) -> np.random.Generator:
    """By the subject's name, so that neither the other subjects nor the threads change its draws."""
    require_whole("seed", seed, 0)
    return np.random.default_rng([seed, zlib.crc32(subject.encode())])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ABC):
    """A basal ganglia network that walks like each subject of a study.

    It comes from `run_study` or `load`. A model of the paper's method, as all from titra 0.3.0 are, can only
    `simulate` its subjects as fitted and `save`. Anything else raises a `SettingError` that says to refit.

    Attributes
    ----------
    subjects : mapping
        By id. Each has `group`, `role` and the number of `strides` fitted.
    settings : mapping
        The study's settings.
    """

    subjects: Mapping[str, Any]
    settings: Mapping[str, Any]
    format: ClassVar[int]

    def __repr__(self) -> str:
        return f"<Model of {listing(list(self.subjects), 4)}>"

    def simulate(
        self,
        subject: str,
        strides: int | None = None,
        *,
        dopamine: float = 1.0,
        levodopa: float = 0.0,
        minutes: float = PEAK_MINUTES,
        stimulation: float = 0.0,
        seed: int = 0,
        uncertainty: bool = False,
    ) -> Floats:
        """Simulate another walk by this subject. The effects of levodopa and stimulation are hypotheses.

        Parameters
        ----------
        subject : str
            The subject's id.
        strides : int, optional
            By default, as many as were fitted. A longer run begins with a shorter one.
        dopamine : float
            Multiplies the subject's fitted dopamine. From 0 to 20.
        levodopa : float
            One dose in milligrams, with carbidopa, on top of whatever the subject had taken when recorded.
        minutes : float
            From the dose to the first stride. The dose keeps acting and wearing off during the walk.
        stimulation : float
            The share of the subthalamic nucleus's output that is blocked, from 0 to 1.
        seed : int
            One seed gives the same chance events under every treatment, so that walks compare in pairs.
        uncertainty : bool
            In place of the subject's estimates, draw parameters that another walk could have, as `forecast` does.

        Returns
        -------
        numpy.ndarray
            Stride times in seconds.
        """
        treatment = Treatment(dopamine, levodopa, minutes, stimulation)
        return self._walk(subject, self._length(subject, strides), treatment, random_for(subject, seed), uncertainty)

    def forecast(self, subject: str, strides: int | None = None, *, seed: int = 0) -> pd.DataFrame:
        """Foretell the features of another walk by this subject, from 400 simulated ones.

        Parameters
        ----------
        subject : str
            The subject's id.
        strides : int, optional
            The length of that walk, from 20 to 10,000. By default, as many as were fitted.
        seed : int
            The same seed gives the same result.

        Returns
        -------
        pandas.DataFrame
            A row for each of the ten features and for `cv`: the `median`, and the 90% interval's `low` and `high`.
        """
        raise self._refit("makes no forecast")

    def dopamine_response(self, subject: str) -> dict[str, Floats]:
        """Simulate the subject's features with less and with more dopamine.

        Parameters
        ----------
        subject : str
            The subject's id.

        Returns
        -------
        dict of numpy.ndarray
            `dopamine` holds factors on the fitted level. The ten features and `cv` hold the median at each.
        """
        raise self._refit("has no valid response to dopamine")

    def levodopa_response(self, subject: str, dose: float = 100.0) -> pd.DataFrame:
        """Follow one dose as it sets in and wears off. This is a hypothesis of the model.

        Parameters
        ----------
        subject : str
            The subject's id.
        dose : float
            Milligrams of levodopa, with carbidopa.

        Returns
        -------
        pandas.DataFrame
            `minutes` since the dose, for six hours, with the `dopamine` and the expected `cv` of a walk then.
        """
        raise self._refit("has no valid response to levodopa")

    def fit(self, cohort: Cohort) -> Self:
        """Fit new walkers to the network as it stands. No other subject changes.

        Parameters
        ----------
        cohort : Cohort
            From `read`. A walker needs no group.

        Returns
        -------
        Model
            A new model with these walkers added.
        """
        raise self._refit("takes no new walker")

    def to_frame(self) -> pd.DataFrame:
        """List the subjects' fitted parameters.

        Returns
        -------
        pandas.DataFrame
            `subject`, `group` and `strides`, then `pace` in seconds, `dopamine` and `noise`, each followed by the
            `_low` and `_high` of its 90% interval.
        """
        raise self._refit("has no named parameters")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `load` opens.

        Parameters
        ----------
        path : path
            It may replace only another gait model.
        """
        write_files({Path(path): self.to_bytes()})

    def to_bytes(self) -> bytes:
        """The contents of the model's file."""
        about, arrays = self._contents()
        subjects = [
            {"id": subject, "group": fitted.group, "role": fitted.role, "strides": fitted.strides}
            for subject, fitted in self.subjects.items()
        ]
        head = {"format": self.format, "written_by": __version__, "settings": dict(self.settings)}
        return FILE.seal(head | about | {"subjects": subjects}, arrays)

    @classmethod
    @abstractmethod
    def assemble(cls, about: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """The model that a file holds. Raises ValueError if its parts do not fit together."""

    @abstractmethod
    def _contents(self) -> tuple[dict[str, Any], dict[str, Array]]: ...

    @abstractmethod
    def _walk(
        self, subject: str, length: int, treatment: Treatment, random: np.random.Generator, uncertainty: bool
    ) -> Floats: ...

    def _length(self, subject: str, strides: int | None, least: int = 1, most: int = MOST_SIMULATED) -> int:
        if subject not in self.subjects:
            raise SettingError(f"The model has no subject {subject!r}. It has {listing(list(self.subjects), 40)}.")
        strides = self.subjects[subject].strides if strides is None else strides
        require_whole("strides", strides, least, most)
        return int(strides)

    @staticmethod
    def _refit(lack: str) -> SettingError:
        return SettingError(
            f"This model was fitted by the paper's method, as all of format 1 are, so it {lack}. "
            "Refit the walks with `titra gait study`, without --protocol paper."
        )

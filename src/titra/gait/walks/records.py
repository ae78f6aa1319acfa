"""One file's stride times as recorded: from a table of strides, or from foot force."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from titra.arrays import Floats
from titra.data import cells
from titra.data.files import load_table
from titra.data.names import listing
from titra.data.table import Table
from titra.errors import SettingError, TableError
from titra.gait.walks import columns

_FASTEST_HERTZ = 20_000


@dataclass(frozen=True)
class Reader:
    """`column` names a table's strides, or a WFDB signal. `skip` is the seconds left out at the start of force."""

    foot: str = "left"
    column: str | None = None
    skip: float = 20.0

    def __post_init__(self) -> None:
        if self.foot not in columns.FEET:
            raise SettingError(f"foot must be 'left' or 'right', not {self.foot!r}.")
        if not self.skip >= 0:
            raise SettingError(f"skip must be 0 seconds or more, not {self.skip!r}.")

    def strides(self, path: Path) -> Floats:
        if path.suffix.lower() == ".hea":
            return self._detected(path, *self.wfdb_force(path))
        table = load_table(path, None)
        _require_one_subject(table)
        if hertz := columns.sampling_rate(table):
            total = self._given(table) or columns.force_column(table, self.foot)
            return self._detected(path, columns.values(table, total), hertz)
        chosen = self._given(table) or columns.stride_column(table, self.foot)
        strides = columns.values(table, chosen)
        if side := next(filter(None, map(table.find, ["foot", "side", "leg", "limb", "lr", "l/r"])), None):
            codes, labels = cells.labels(table, side, "foot")
            feet = np.array([columns.foot_in(label) or "" for label in labels])[codes]
            table.check(side, feet == "", "is neither left nor right. Write one of them in every row.")
            mine = feet == self.foot
            table, strides = Table(table.source, table.cells[mine], table.row_numbers[mine]), strides[mine]
        columns.require_order(table, chosen)
        return strides

    def wfdb_force(self, path: Path) -> tuple[Floats, float]:
        """The foot's signal and its sampling rate."""
        import wfdb

        try:
            names = [it.name or "" for it in wfdb.read_channel_header(path.absolute()).signals]
            named = (
                [name for name in names if name == self.column] if self.column else columns.of_foot(names, self.foot)
            )
            if len(named) == 1:
                record = wfdb.read_record(path.absolute(), layout="uniform", channels=[names.index(named[0])])
                return record.signals.values[:, 0], float(record.metadata.fs)
        except (OSError, ValueError, LookupError, TypeError, MemoryError) as error:
            raise TableError(
                f"{path} cannot be read as a WFDB record ({error}). Copy it again, with its signal files."
            ) from error
        raise TableError(f"{path} has the signals {listing(names)}. Name the {self.foot} foot's with --column.")

    def _detected(self, path: Path, force: Floats, hertz: float) -> Floats:
        from titra.gait.walks.heel_strikes import heel_strikes

        if not columns.SLOWEST_HERTZ <= hertz <= _FASTEST_HERTZ:
            span = f"{columns.SLOWEST_HERTZ} to {_FASTEST_HERTZ:,} Hz"
            raise TableError(f"{path} is sampled at {hertz:g} Hz, and heel strikes need {span}. Check its clock.")
        strikes = heel_strikes(force, hertz)
        return np.diff(strikes[strikes >= self.skip])

    def _given(self, table: Table) -> str | None:
        return None if self.column is None else table.require(self.column, "Correct --column.")


def _require_one_subject(table: Table) -> None:
    for name in filter(None, map(table.find, ["subject", "subject_id", "participant", "participant_id", "patient"])):
        if table.cells[name].nunique() > 1:
            raise TableError(f"{table.source} has several values of {name!r}. Save one file for each subject.")

"""The data files of SAS, Stata and SPSS."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from titra.data.delimited import unreadable
from titra.data.table import Table
from titra.errors import TableError

_READERS = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por"}
STATISTICAL = tuple(_READERS)
_TRANSPORT_RECORD = 80


def read_statistical(path: Path) -> Table:
    """Values that the file declares as missing are missing. Cells keep their codes, and the table their labels."""
    import pyreadstat

    kind, size = _READERS[path.suffix.lower()], path.stat().st_size
    # A transport file does not say how many rows it has.
    if kind == "xport" and size % _TRANSPORT_RECORD:
        raise unreadable(path, f"a SAS transport file has whole records of {_TRANSPORT_RECORD} bytes")
    try:
        frame, about = getattr(pyreadstat, f"read_{kind}")(path, dates_as_pandas_datetime=True)
    except UnicodeError as error:
        raise TableError(f"{path} holds text that is not UTF-8. Save it again with the encoding UTF-8.") from error
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise unreadable(path, error) from error
    stored = about.readstat_variable_types
    columns = {name: _as_entered(column, stored[name]) for name, column in frame.items()}
    table = Table.tidy(str(path), pd.DataFrame(columns, copy=False), first_row=1)
    return replace(table, value_labels={name: it for name, it in about.variable_value_labels.items() if it})


def _as_entered(column: pd.Series, stored: str) -> pd.Series:
    """These programs keep whole numbers as floats, and Stata keeps 0.1 in single precision."""
    if stored == "string" or not pd.api.types.is_numeric_dtype(column := column.infer_objects()):
        return column
    known = column.dropna()
    if ((known.abs() < 2**53) & (known == known.round())).all():
        return column.astype("Int64")
    return column.astype(np.float32) if stored == "float" else column

"""Reading a table from a file or a frame, and writing one."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from titra.atomic import drafting
from titra.data import headless
from titra.data.delimited import HEADER_WITHIN, Layout, names_in, unreadable
from titra.data.names import NUMBER, name_key
from titra.data.numerals import has_decimal_commas, plain_numbers
from titra.data.statistical import STATISTICAL, read_statistical
from titra.data.table import Table, require_width
from titra.errors import NoRowsError, SettingError, TableError

FRAME = "the frame"
PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")

# A spreadsheet would run such text as a formula. It is written behind an apostrophe, and read without it.
FORMULA = r"'*[=+\-@]."


def load_table(
    source: Any,
    key: str | None,
    *,
    lenient: bool = False,
    texts: Collection[str] | None = None,
    glance: Callable[[Table], object] | None = None,
) -> Table:
    """The cells of a file or a frame. In a file, the header is the first row that names the column `key`.

    With no `key`, the file is a block of numbers, which spaces may also separate. Its header is the row above the
    block, and without one its columns are named "1", "2" and so on. A `lenient` text file may have rows that
    end in any number of empty cells, and a first column with no name is then named "1".

    Two options serve long text files. Given the `texts`, whose spelling matters, any other column of plain numbers
    is held as numbers. `glance` sees the first rows, and can refuse the file before the rest is read.
    """
    if not isinstance(source, str | os.PathLike):
        return Table.tidy(FRAME, _as_pandas(source), first_row=0)
    path = Path(source).expanduser()
    try:
        if path.suffix.lower() in PARQUET:
            return _parquet(path)
        if path.suffix.lower() in WORKBOOKS:
            return _workbook(path, key)
        if path.suffix.lower() in STATISTICAL:
            return read_statistical(path)
        return _delimited(Layout.of(path, key), lenient, texts, glance)
    except FileNotFoundError:
        raise TableError(f"{path} does not exist. Check the path.") from None
    except (OSError, pa.ArrowException) as error:
        raise unreadable(path, error) from error


def load_blocks(source: Any, key: str) -> Iterator[Table]:
    """The same a part at a time, for a file that may not fit in memory. One with no rows has no parts."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path is None or not path.is_file() or path.suffix.lower() in (*WORKBOOKS, *STATISTICAL):
        with suppress(NoRowsError):
            yield load_table(source, key)
        return
    try:
        if path.suffix.lower() in PARQUET:
            from pyarrow import parquet

            batches = parquet.ParquetFile(path).iter_batches(1 << 18)
            frames, row = (batch.to_pandas(ignore_metadata=True) for batch in batches), 1
        else:
            layout = Layout.of(path, key)
            frames, row = (it.to_pandas().set_axis(layout.names, axis=1) for it in layout.blocks()), layout.first_row
        for frame in frames:
            with suppress(NoRowsError):
                yield Table.tidy(str(path), frame, row)
            row += len(frame)
    except (OSError, pa.ArrowException) as error:
        raise unreadable(path, error) from error


def _as_pandas(frame: Any) -> pd.DataFrame:
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    frame = frame.to_pandas() if hasattr(type(frame), "to_pandas") else frame
    if not isinstance(frame, pd.DataFrame):
        raise TableError(f"Expected a path, or a pandas or Polars frame, but got {type(frame).__name__}.")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _parquet(path: Path) -> Table:
    from pyarrow import parquet

    try:
        if path.is_file():
            require_width(str(path), len(parquet.read_schema(path)))
        return Table.tidy(str(path), _as_pandas(pd.read_parquet(path)), first_row=1)
    except TableError:
        raise
    except (ValueError, TypeError, LookupError) as error:
        # What pandas raises at damage to its own notes in the file.
        raise unreadable(path, error) from error


def _delimited(
    layout: Layout, lenient: bool, texts: Collection[str] | None, glance: Callable[[Table], object] | None
) -> Table:
    names = [layout.names[0].strip() or "1", *layout.names[1:]] if lenient else layout.names
    keys = list(map(name_key, names))
    spelled = set(keys if texts is None else map(name_key, texts))
    spelled |= {key for key in keys if not key or key.startswith("unnamed:")}
    # Numbers grow in place, because joining a list of blocks would hold them twice.
    numbers = {at: bytearray() for at, key in enumerate(keys) if key not in spelled}
    chunks: list[list[pa.Array]] = [[] for _ in names]
    commas, late = False, set()

    def table(held: Mapping[int, bytes | bytearray]) -> Table:
        columns = {
            at: np.frombuffer(held[at]) if at in held else pa.chunked_array(text, pa.large_string()).to_pandas()
            for at, text in enumerate(chunks)
        }
        cells = pd.DataFrame(columns, copy=False).set_axis(names, axis=1)
        return replace(Table.tidy(str(layout.path), cells, layout.first_row), known_decimal_commas=commas)

    for count, block in enumerate(layout.blocks(lenient=lenient)):
        if count == 0:
            commas = has_decimal_commas(block.columns)
        elif count == 1 and glance:
            with suppress(NoRowsError):
                glance(table({at: bytes(it) for at, it in numbers.items()}))
        for at, column in enumerate(block.columns):
            if at in numbers and (plain := plain_numbers(column, decimal_commas=commas)) is not None:
                numbers[at] += plain.tobytes()
            elif numbers.pop(at, None) or at in late:
                late.add(at)
            else:
                chunks[at] += column.chunks
    # The text of a column that began as numbers was not kept, so it is read again.
    for block in layout.blocks(lenient=lenient) if late else ():
        for at in late:
            chunks[at] += block.column(at).chunks
    return table(numbers)


def _workbook(path: Path, key: str | None) -> Table:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise unreadable(path, error) from error
    if key is None:
        filled = [sheet for sheet in sheets.values() if not sheet.empty]
        if len(filled) != 1:
            raise TableError(f"{path} has {len(filled)} sheets with cells. Keep the table on exactly one sheet.")
        header, names = headless.header(path, filled[0].to_numpy()[:HEADER_WITHIN].tolist())
        return Table.tidy(str(path), filled[0].iloc[header + 1 :].set_axis(names, axis=1), first_row=header + 2)
    headers = {
        name: rows[0]
        for name, sheet in sheets.items()
        if (rows := [at for at, row in enumerate(sheet.to_numpy()[:HEADER_WITHIN]) if names_in(row, key)])
    }
    if len(headers) != 1:
        raise TableError(
            f"{path} has {len(headers)} sheets with a column {key!r}. Keep the table on exactly one sheet, "
            "and map its episode column with --episode."
        )
    ((name, header),) = headers.items()
    cells = sheets[name].iloc[header + 1 :].set_axis(list(sheets[name].iloc[header]), axis=1)
    return Table.tidy(str(path), cells, first_row=header + 2)


def require_table_ending(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise SettingError(f"{path} must end in .csv or .parquet, which sets its format.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write CSV (UTF-8, commas) or Parquet, by the file's ending."""
    require_table_ending(path)
    texts = [name for name in frame if isinstance(frame[name].dtype, pd.StringDtype)]
    with drafting() as draft_of, draft_of(path).open("wb") as file:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(file, index=False, use_dictionary=texts)
        else:
            csv_text(frame).to_csv(file, index=False, lineterminator="\n")


def csv_text(frame: pd.DataFrame) -> pd.DataFrame:
    """With no text that a spreadsheet would run."""
    return frame.assign(**{name: _inert(it) for name, it in frame.items() if isinstance(it.dtype, pd.StringDtype)})


def _inert(text: pd.Series) -> pd.Series:
    return text.mask(text.str.match(FORMULA) & ~text.str.fullmatch(NUMBER), "'" + text)

"""Text files of cells, read a block at a time, so that memory holds the numbers and not their text."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from titra.data import headless
from titra.data.compressed import DAMAGE, decompressed
from titra.data.names import name_key
from titra.data.table import require_width
from titra.errors import TableError

HEADER_WITHIN = 50
BLOCK = 1 << 23

_START = 1 << 20
_LONGEST_ROW = 1 << 24
_SPACED = re.compile(r'(?:"[^"]*"|\S)+')


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("titra.cp1252", _as_windows)


def unreadable(path: Path, cause: object) -> TableError:
    return TableError(f"{path} cannot be read as a table ({cause}). If it is cut short, copy or export it again.")


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with decompressed(path) as file:
            yield file
    except DAMAGE as error:
        raise unreadable(path, error) from error
    except UnicodeError as error:
        raise TableError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.") from error


@contextmanager
def _text(path: Path) -> Iterator[IO[str]]:
    """Unicode, by its byte-order mark. Only bytes that cannot be Unicode are read as Windows-1252."""
    with _opened(path) as raw:
        encoding = json.detect_encoding(raw.read(4))
    with _opened(path) as raw, io.TextIOWrapper(raw, encoding, "titra.cp1252") as file:
        yield file


def names_in(row: list[str], key: str) -> int:
    """The row's width if it names the column `key`, else 0."""
    return len(row) if name_key(key) in map(name_key, row) else 0


@dataclass(frozen=True)
class Layout:
    """`above` counts the lines down to the end of the header, and `first_row` is as a spreadsheet numbers it."""

    path: Path
    mark: str
    names: list[str]
    above: int
    first_row: int

    @classmethod
    def of(cls, path: Path, key: str | None) -> "Layout":
        """The header is the first row that names the column `key`. With no `key`, it is above a block of numbers."""
        lines = _first_lines(path)
        if key is None:
            mark = headless.separator(lines)
            rows = [_row([line.strip() if mark == " " else line], mark)[0] for line in lines]
            (header, names), height = headless.header(path, rows), 1
        else:
            readings = [(at, mark, *_row(lines[at:], mark)) for at in range(len(lines)) for mark in ",;\t|"]
            # Without the key column the widest row stands in, so that the error can list what is there.
            header, mark, names, height = max(readings, key=lambda it: (names_in(it[2], key) > 1, len(it[2]), -it[0]))
            if not names_in(names, key) and (spaced := _spaced_header(lines, key)) is not None:
                header, mark, names, height = spaced, " ", _row([lines[spaced].strip()], " ")[0], 1
            if _have_row_names(lines[header + height :], mark, len(names)):
                names = ["", *names]
        require_width(str(path), len(names))
        return cls(path, mark, names, header + height, header + 2)

    def blocks(self, *, lenient: bool = False) -> Iterator[pa.Table]:
        """The cells as text, in at least one block. An empty line is a row. `lenient` evens out empty ends of rows."""
        with _text(self.path) as file:
            for _ in range(self.above):
                file.readline()
            first_row, text = self.first_row, _whole_rows(file) or "\n"
            while text:
                block = self._parse(text.removesuffix("\n"), first_row, lenient)
                yield block
                first_row, text = first_row + len(block), _whole_rows(file)

    def _parse(self, text: str, first_row: int, lenient: bool) -> pa.Table:
        mark, width = self.mark, len(self.names)
        if mark == " ":
            cells_of: Callable[[str], list[str]] = _SPACED.findall if '"' in text else str.split
            text, mark = "\n".join("\t".join(cells_of(line)) for line in text.split("\n")), "\t"

        def ragged(row: Any) -> str:
            if row.text.strip(mark + " \t\x1a"):
                faults.append(row)
                return "error"
            return "skip"

        faults: list[Any] = []
        positions, content = [str(position) for position in range(width)], f"{text}\n".encode()
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(content),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(content), column_names=positions),
                arrow_csv.ParseOptions(
                    delimiter=mark, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=ragged
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.large_string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            if not faults:
                raise
            if lenient:
                trimmed = (line.rstrip(mark + " ") for line in text.split("\n"))
                filled = (line + mark * (width - 1 - line.count(mark)) for line in trimmed)
                return replace(self, mark=mark)._parse("\n".join(filled), first_row, False)
            raise TableError(
                f"{self.path}, row {first_row + faults[0].number - 1}: {faults[0].actual_columns} cells where the "
                f"{'header' if self.above else 'table'} has {width}. Look for a stray {self.mark!r} or quote, a note "
                "under the table, or a file cut short."
            ) from None


def _first_lines(path: Path) -> list[str]:
    with _text(path) as file:
        lines = file.read(_START).split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    if not any(line.strip() for line in lines):
        raise TableError(f"{path} is empty.")
    return lines


def _spaced_header(lines: list[str], key: str) -> int | None:
    """The line that names `key` among cells with spaces between. A title that has the word is not above such cells."""
    rows = [_row([line.strip()], " ")[0] for line in lines]
    found = (at for at, (row, below) in enumerate(pairwise(rows)) if 1 < names_in(row, key) <= len(below))
    return next(found, None)


def _have_row_names(lines: list[str], mark: str, width: int) -> bool:
    """R starts each row with its own name or number, and gives those no place in the header."""
    # The last line may be cut off.
    lines = [line for line in lines[:-1] or lines if line.strip()]
    rows = [_row([line.strip(" ")], mark)[0] for line in lines]
    named = all(re.match(rf'"|\d+{re.escape(mark)}', line) for line in lines)
    if not named or {len(row) for row in rows} != {width + 1}:
        return False
    return len({row[0] for row in rows}) == len(rows) and any(row[-1] for row in rows)


def _row(lines: list[str], mark: str) -> tuple[list[str], int]:
    """The first row's cells, and how many lines it takes. A spreadsheet's wrapped name runs over several."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=mark, skipinitialspace=True)
    try:
        return [re.sub(r"\s*\n\s*", " ", cell) for cell in next(reader)], reader.line_num
    except csv.Error:
        return [], 1


def _whole_rows(file: IO[str]) -> str:
    """About a block of text that ends with a row, and so not inside quotes."""
    parts = [file.read(BLOCK), file.readline()]
    quotes, length = sum(part.count('"') for part in parts), 0
    while quotes % 2 and length < _LONGEST_ROW and (line := file.readline()):
        parts.append(line)
        quotes, length = quotes + line.count('"'), length + len(line)
    return "".join(parts)

"""The layout of a block of numbers, from its first lines. It has no known column name to go by, and may have none."""

import re
from itertools import pairwise
from pathlib import Path

from titra.data.names import NUMBER
from titra.errors import TableError

CLOCK = re.compile(r"\s*(?:t|times?|timestamps?|seconds)(?![a-z0-9])", re.IGNORECASE)

_UNIT = re.compile(r"[(\[]?(?:[mu\N{MICRO SIGN}]?(?:s(?:ecs?)?|v)|[pn]a|seconds|min|n|%)?[)\]]?", re.IGNORECASE)
_NUMBER = re.compile(rf"{NUMBER}|nan?", re.IGNORECASE)


def separator(lines: list[str]) -> str:
    """What stands between the cells of the later lines, which lie below any title. A lone column gets a tab."""
    # The space between a date and its time separates nothing.
    numeric = [re.sub(r"(?<=\d) (?=\d\d?:\d\d)", "T", it.strip(" ")) for it in lines if re.search(r"\d", it)]
    later = numeric[len(numeric) // 2 :]

    def usual(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in later) > len(later)

    for mark in "\t;|":
        if usual(re.escape(mark)):
            return mark
    if usual(r"\d +[-+.\d]"):
        return " "
    if not usual(","):
        return "\t"
    if not all(re.fullmatch(r"[+-]?\d+(?:,\d+(?:[eE][+-]?\d+)?)?", line) for line in later):
        return ","
    # "1,07" is two whole numbers, or one with a decimal comma. Two names above them mean two, and one name one.
    words = [line for line in lines if re.match(r'"?[^\W\d]', line) and not _NUMBER.fullmatch(line)]
    if any(re.fullmatch(r'[^,]+,"?[^\W\d][^,]*', line) for line in words[-1:]):
        return ","
    # A row's number and its value would be past row 9 by now, and would rise.
    firsts = [int(line.partition(",")[0]) for line in later]
    counting = all(one < other for one, other in pairwise(firsts))
    return "\t" if usual(r"^-?\d,") or (words and "," not in words[-1] and not counting) else ","


def header(path: Path, rows: list[list[str]]) -> tuple[int, list[str]]:
    """The position of the last row before the table's cells, which may be -1, and the columns' names."""
    numbered = [_numbers_channels(row) for row in rows]
    counts = [sum(bool(_NUMBER.fullmatch(cell.strip().replace(",", "."))) for cell in row) for row in rows]
    counts = [0 if is_header else count for count, is_header in zip(counts, numbered, strict=True)]
    if not any(counts):
        raise TableError(f"{path} has no numbers in its first rows. Check that it is the file meant.")
    # A title may hold a number too, as in "Age, 61".
    first = next(at for at, count in enumerate(counts) if 2 * count > max(counts))
    width = len(rows[first])
    positions = [str(position + 1) for position in range(width)]
    # pandas writes the positions of columns that have no names.
    cells = [cell.strip() for cell in rows[first] if cell.strip()]
    if not first and len(cells) > 1 and cells == [str(position) for position in range(len(cells))]:
        return first, positions
    units = 0
    for at in reversed(range(first)):
        # NumPy puts a hash before the header, and R leaves the row names out of it.
        row = rows[at][1:] if rows[at][:1] == ["#"] else rows[at]
        names = ["", *row] if len(row) == width - 1 > 1 and rows[first][-1].strip() else row
        if at and all(_UNIT.fullmatch(name.strip()) for name in names) and any(map(str.strip, names)):
            units = at
            continue
        named = [numbered[at] or any(map(str.isalpha, name)) for name in names]
        if len(names) == width and not counts[at] and 2 * sum(named) >= width and any(named[1:] or named):
            return max(at, units), names
        if {"left", "right"} <= set(re.findall("[a-z]+", " ".join(row).lower())):
            raise TableError(
                f"{path}, row {at + 1} does not have a name for each column. Put commas or tabs between them."
            )
    return first - 1, positions


def _numbers_channels(row: list[str]) -> bool:
    """As in "Time,1,2"."""
    return len(row) > 1 and bool(CLOCK.match(row[0])) and all(re.fullmatch(r"\d\d?", it.strip()) for it in row[1:])

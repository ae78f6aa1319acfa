"""Finding the wanted rows of a large CSV file without parsing the others.

A recipe reads about a tenth of MIMIC's charts. Its commas, line ends and quotes are found 64 bytes at a time, and
only the rows with a wanted item go on to the parser.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from titra.arrays import Array, Flags, Integers
from titra.forest.compiling import kernel

# Small enough to stay in the processor's cache between the passes.
BLOCK = 1 << 19
NO_NUMBER, UNCLEAR = -1, -2

_WIDTH = 64
_COMMA, _LINE, _QUOTE, _RETURN, _ZERO, _NINE, _CAPITAL_N = b',\n"\r09N'


@intrinsic
def _places(typing: Any, text: Any, offset: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `offset` on that equals `byte`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = ir.VectorType(ir.IntType(8), _WIDTH), ir.IntType(32)
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        loaded = builder.load(builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer()), align=1)
        wanted = builder.insert_element(vector(ir.Undefined), arguments[2], index(0))
        wanted = builder.shuffle_vector(wanted, wanted, ir.VectorType(index, _WIDTH)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, wanted), ir.IntType(_WIDTH))

    return types.int64(text, types.intp, types.uint8), emit


@intrinsic
def _ones(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@kernel()
def _find_ends(text: Array, size: int, columns: int, ends: Array) -> int:
    """Fill `ends` with where each cell ends. Returns the whole rows, or -1 if one has another number of cells."""
    count = rows = quoted = 0
    for offset in range(0, size, _WIDTH):
        # After these sums, a bit is set where an odd number of quotes came before it.
        inside = _places(text, offset, _QUOTE)
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        inside ^= quoted
        quoted = inside >> 63
        lines = _places(text, offset, _LINE) & ~inside
        marks = (_places(text, offset, _COMMA) & ~inside) | lines
        filled, count, rows = count, count + _ones(marks), rows + _ones(lines)
        # Sixteen at a time, whether or not there are so many, which spares the processor a guess at each.
        while filled < count:
            for step in range(16):
                ends[np.uint64(filled + step)] = offset + trailing_zeros(marks)
                marks &= marks - 1
            filled += 16
    for row in range(1, rows + 1):
        if row * columns > count or text[np.uint64(ends[np.uint64(row * columns - 1)])] != _LINE:
            return -1
    return rows


@kernel()
def _whole_numbers(text: Array, ends: Array, columns: int, column: int) -> Integers:
    found = np.empty(len(ends) // columns, np.int64)
    for row in range(len(found)):
        cell = row * columns + column
        first, stop = ends[cell - 1] + 1 if cell else 0, ends[cell]
        number = NO_NUMBER
        for at in range(first, stop):
            byte = int(text[np.uint64(at)])
            if _ZERO <= byte <= _NINE and at < first + 18:
                number = 10 * max(number, 0) + byte - _ZERO
            elif byte != _QUOTE and byte != _RETURN:
                # NA and NULL are no number. Anything else is for the parser to judge.
                number = NO_NUMBER if byte == _CAPITAL_N else UNCLEAR
                break
        found[row] = number
    return found


@kernel()
def _copy_rows(text: Array, stops: Array, rows: Integers) -> Array:
    copy, size = np.empty(stops[-1] + 1, np.uint8), 0
    for row in rows:
        line = text[stops[row - 1] + 1 if row else 0 : stops[row] + 1]
        place = copy[size : size + len(line)]
        for at in range(len(line)):
            place[at] = line[at]
        size += len(line)
    return copy[:size]


@dataclass(frozen=True, eq=False)
class Block:
    """Whole lines of `text`. Without the `ends` of its cells, it is irregular, and only a parser can say why."""

    text: Array
    columns: int
    ends: Array | None

    def whole_numbers(self, column: int) -> Integers:
        """Each row's number, or NO_NUMBER for an empty cell, or UNCLEAR."""
        assert self.ends is not None
        return _whole_numbers(self.text, self.ends, self.columns, column)

    def rows(self, chosen: Flags) -> bytes:
        assert self.ends is not None
        return _copy_rows(self.text, self.ends[self.columns - 1 :: self.columns], np.flatnonzero(chosen)).tobytes()


def blocks(file: IO[bytes], columns: int) -> Iterator[Block]:
    """The rest of the file. Each block is valid until the next is asked for."""
    buffer = bytearray(2 * BLOCK + 2 * _WIDTH)
    text, ends, size, more = np.frombuffer(buffer, np.uint8), np.empty(len(buffer), np.int32), 0, True
    while more:
        if size > BLOCK:
            raise ValueError("a line or a quote does not end")
        read = file.readinto(memoryview(buffer)[size : size + BLOCK])  # type: ignore[attr-defined]
        size, more = size + read, read > 0
        if not more and size:
            buffer[size], size = _LINE, size + 1
        text[size : size + _WIDTH] = 0
        rows = _find_ends(text, size, columns, ends)
        if rows > 0:
            used = int(ends[rows * columns - 1]) + 1
        else:
            used = size if not more else buffer.rfind(b"\n", 0, size) + 1 if rows < 0 else 0
        if used:
            yield Block(text[:used], columns, ends[: rows * columns] if rows > 0 else None)
        buffer[: size - used], size = buffer[used:size], size - used

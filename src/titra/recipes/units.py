"""Units of measurement: their spellings, and the conversions that need no knowledge of the substance."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
# By name, a dimension and a size.
_ATOMS: dict[str, tuple[str, float]] = {
    **{
        prefix + base: (base, size)
        for base in ("g", "l", "mol", "eq", "u", "osm")
        for prefix, size in _PREFIXES.items()
    },
    **{"kg": ("g", 1e3), "lb": ("g", 453.59237), "dl": ("l", 0.1), "fl": ("l", 1e-15)},
    **{"s": ("s", 1), "ms": ("s", 1e-3), "min": ("s", 60), "h": ("s", 3_600), "d": ("s", 86_400)},
    **{"m": ("m", 1), "cm": ("m", 0.01), "mm": ("m", 1e-3), "in": ("m", 0.0254), "m2": ("m2", 1)},
    **{"mmhg": ("pa", 133.322), "cmh2o": ("pa", 98.0665), "kpa": ("pa", 1e3), "mbar": ("pa", 100)},
    **{"%": ("share", 0.01), "fraction": ("share", 1), "points": ("points", 1), "dose": ("dose", 1)},
    **{"c": ("degrees", 1), "f": ("degrees", 5 / 9), "": ("", 1), "1": ("", 1), "k": ("", 1e3)},
    **{f"10^{power}": ("", 10.0**power) for power in (3, 6, 9, 12)},
}
_SPELLINGS = {
    word: atom
    for atom, words in {
        "": "beats breaths breath insp cells",
        "%": "percent",
        "c": "°c ?c degc celsius",
        "d": "day",
        "dose": "doses",
        "f": "°f ?f degf fahrenheit",
        "g": "gm gram grams",
        "h": "hr hour",
        "in": "inch inches",
        "lb": "lbs",
        "min": "minute",
        "ml": "cc",
        "mmhg": "torr",
        "mu": "miu",
        "s": "sec",
        "u": "unit units iu",
        "ug": "mcg",
        "ul": "mm3",
    }.items()
    for word in words.split()
}
# CareVue writes rates without strokes.
_RUN_TOGETHER = r"(mcg|mg|meq|gm|ml|u)(kg)?(min|hr)"
_BODY = "body"
NAMES = "g, kg, lb, L, mol, mEq, U, mOsm, their prefixes, s, min, h, d, m, m2, mmHg, kPa, cmH2O, %, C, F, 10^9, points"


class Unit(NamedTuple):
    """The powers of its dimensions, its size, and its value at the dimension's zero."""

    powers: frozenset[tuple[str, int]]
    size: float
    zero: float = 0.0


class Conversion(NamedTuple):
    """A value becomes `scale * value + shift`, and is then divided by the patient's weight if `per_kg`."""

    scale: float = 1.0
    shift: float = 0.0
    per_kg: bool = False


def spelled(text: str) -> str:
    """One spelling for each unit, as far as it is known."""
    text = re.sub(r"\bper\b", "/", text.lower().replace("\u00b5", "u").replace("\u03bc", "u"))
    text = re.sub(r"x?10(?:\*|e|\^)(?=\d)", "10^", re.sub(r"[\s.\[\]]", "", text))
    if parts := re.fullmatch(_RUN_TOGETHER, text):
        text = "/".join(filter(None, parts.groups()))
    return "/min" if text == "bpm" else "/".join(_SPELLINGS.get(word, word) for word in text.split("/"))


def parse(text: str) -> Unit | None:
    """None for a unit that is not known."""
    top, *below = spelled(text).split("/")
    if not {top, *below} <= _ATOMS.keys():
        return None
    powers, size = Counter({_ATOMS[top][0]: 1}), _ATOMS[top][1]
    for word in below:
        dimension, divisor = (_BODY, 1) if word == "kg" else _ATOMS[word]
        powers[f"per {dimension}"] += 1
        size /= divisor
    return Unit(frozenset(it for it in powers.items() if it[0]), size, 32.0 * (top == "f"))


def conversion(given: str, wanted: str, known: Mapping[str, float]) -> Conversion | None:
    """From one unit to another, or None. `known` says how much of the `wanted` unit each of some others is."""
    source = parse(given)
    for name, factor in {wanted: 1.0, **known}.items():
        if spelled(given) == spelled(name):
            return Conversion(factor)
        if source and (target := parse(name)):
            scale = factor * source.size / target.size
            if source.powers == target.powers:
                return Conversion(scale, target.zero - scale * source.zero)
            if source.powers | {(f"per {_BODY}", 1)} == target.powers:
                return Conversion(scale, per_kg=True)
    return None


def seconds_of_rate(unit: str | None) -> float:
    """The time that a rate is given for. One that names none is for an hour."""
    dimension, size = _ATOMS.get(spelled(unit or "").rpartition("/")[2], ("", 1))
    return size if dimension == "s" else 3_600

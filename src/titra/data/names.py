"""When two spellings mean the same column, action or category."""

import re

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
FLAG_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0}
MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"

Label = str | int | float | bool


def name_key(name: object) -> str:
    """Column names match in any letter case, and with spaces for underscores."""
    return re.sub(r"\s+", "_", str(name).replace("\ufeff", "").strip()).casefold()


def value_key(value: object) -> float | str:
    """1, 1.0, "1,0" and "TRUE" are one value, whichever program saved it. Other text is itself."""
    text = str(value).strip()
    if re.fullmatch(NUMBER, number := text.replace(",", ".")):
        return float(number)
    return FLAG_WORDS.get(text.casefold(), text)


def level_key(level: object) -> str:
    """Levels of a category match in any letter case and spacing. Codes such as 250.1 and 250.10 stay apart."""
    return " ".join(str(level).split()).casefold()


def as_written(texts: list[str]) -> list[Label]:
    """Numbers in place of text, provided that every one prints back exactly as it was written."""
    if not all(re.fullmatch(NUMBER, text) and len(text) < 19 for text in texts):
        return list(texts)
    numbers: list[Label] = [int(text) if text.lstrip("+-").isdigit() else float(text) for text in texts]
    return numbers if list(map(str, numbers)) == texts else list(texts)


def listing(names: list[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more

"""A user's own events, simulated, and recipes for them. Times are hours."""

import numpy as np
import pandas as pd

import titra
from mimic import at, by_hour

HEAD = 'step = "4 h"\n'
TAIL = '[treatments]\naction = "any(insulin)"\n[outcome]\nreward = "0"\n'
INSULIN = '[concepts]\ninsulin = { kind = "amount", optional = true }\n'


def events(rows, hours=24):
    """One stay. A row is (hour, name, value) and perhaps a dict of further cells, with `stored` and `end` in hours."""
    cells = []
    for hour, name, value, *more in [(0, "admission", None), (hours, "discharge", None), (1, "insulin", 1), *rows]:
        more = {key: at(it) if key in ("stored", "end") else it for key, it in (more or [{}])[0].items()}
        cells.append({"patient": "a", "time": at(hour), "name": name, "value": value} | more)
    return pd.DataFrame(cells)


def built(folder, recipe, data, **options):
    (path := folder / "recipe.toml").write_text(recipe, encoding="utf-8")
    return titra.build(path, data, **options)


def table(folder, state, rows, concepts="", tail=TAIL, hours=24):
    """By hour."""
    return by_hour(built(folder, f"{HEAD}{INSULIN}{concepts}\n[state]\n{state}\n{tail}", events(rows, hours)).table)


def ward(folder, patients=120, seed=0):
    """Simulated exports from a ward: glucose results, insulin doses and the stays."""
    rng, results, stays = np.random.default_rng(seed), [], []
    for number in range(patients):
        hours, level, start = int(rng.integers(20, 60)), rng.normal(190, 40), 1000.0 * number
        for hour in np.arange(0.5, hours, 4):
            level = max(level + rng.normal(5, 25), 40)
            results.append((f"P{number:03}", at(start + hour), at(start + hour + 0.5), "GLU", round(level), "mg/dL"))
            if rng.random() < 1 / (1 + np.exp((190 - level) / 40)) and hour + 4 < hours:
                results.append((f"P{number:03}", at(start + hour + 4), at(start + hour + 4), "Insulin", 4, "units"))
                level -= 30
        died = at(start + hours) if rng.random() < 0.25 else None
        stays.append((f"P{number:03}", at(start), at(start + hours), died, rng.integers(30, 90)))
    folder.mkdir(exist_ok=True)
    columns = ["mrn", "taken", "filed", "test", "result", "units"]
    pd.DataFrame(results, columns=columns).to_csv(folder / "events.csv", index=False)
    pd.DataFrame(stays, columns=["mrn", "admitted", "left", "died", "age"]).to_csv(folder / "stays.csv", index=False)
    return folder

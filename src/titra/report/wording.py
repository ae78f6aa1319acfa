"""An outcome by its name and in its units."""

import re
from typing import Any

from titra.data.trajectories import Trajectories
from titra.evaluation.cohort import is_risk
from titra.evaluation.intervals import Interval


def outcome_of(data: Trajectories, discount: float) -> dict[str, Any]:
    """What a value is. A `risk` is shown as a percentage."""
    if (events := data.events) is None:
        column, risk = data.roles["reward"], discount == 1 and is_risk(data.reward, data)
        total = "total " * bool(data.reward[~data.terminal].any())
        name = f"mean {total}{column}" + f", discounted at {discount:g}" * (discount < 1)
        if risk:
            name = "chance of a reward of 1" if column == "reward" else f"chance of {column}"
        return {"name": name, "risk": risk, "event": None}
    unit, horizon = re.search(r"hour|day|week|month|year", (events.follow_up or "").lower()), f"{events.horizon:,.10g}"
    name = f"risk of {events.event} " + (
        f"by {events.follow_up} {horizon}" if events.follow_up else f"within {horizon} rows"
    )
    return {
        "name": f"{horizon}-{unit[0]} risk of {events.event}" if unit else name,
        "risk": True,
        "event": events.event,
        "competing": events.competing,
        "horizon": events.horizon,
        "unit": events.follow_up or "rows",
    }


def figure(given: dict[str, float], risk: bool, unit: str = "%") -> str:
    """An estimate and its interval. For a risk they are per hundred, with the `unit` after the estimate."""
    estimate, low, high = given.values()
    if risk and high - low > 0.01:
        return f"{100 * estimate:z.1f}{unit} ({100 * low:z.1f} to {100 * high:z.1f})"
    shown, rest = str(Interval(*((100 if risk else 1) * it for it in given.values()))).split(" ", 1)
    return f"{shown}{unit * risk} {rest}"


def comparator(by_chance: bool) -> str:
    return "the recorded mix of treatments" if by_chance else "usual care"

"""The verdict in plain words."""

from typing import Any


def verdict_sentence(
    verdict: str, value: object, usual_care: object, gain: object, reason: str | None, comparator: str = "usual care"
) -> str:
    if verdict == "unsupported":
        return f"These data cannot say what the policy would do. {reason}"
    opening = {
        "better": "The policy is estimated to do better than",
        "worse": "The policy is estimated to do worse than",
        "unclear": "These data do not show whether the policy does better or worse than",
    }[verdict]
    return (
        f"{opening} {comparator}. With 95% intervals, its value is {value} against {usual_care}, "
        f"a difference of {gain}."
    )


def deferral_sentence(usual_care: object) -> str:
    return (
        "These data support no change from usual care, so the policy leaves every decision to the clinician. "
        f"With a 95% interval, the value of that care is {usual_care}."
    )


def truth_sentence(truth: dict[str, Any], digits: int) -> str:
    value, usual_care = (f"{truth[key]:.{digits}f}" for key in ("value", "usual_care"))
    if "folds" not in truth:
        return f"In the simulator, the policy's true value is {value} and that of usual care is {usual_care}."
    return (
        f"The estimate is of the folds' policies, whose mean true value in the simulator is "
        f"{truth['folds']:.{digits}f}. The saved policy's is {value}, and that of usual care is {usual_care}."
    )


def closed_loop_sentence(truth: dict[str, Any]) -> str:
    change = truth["relative_gain"] or 0.0
    standing = f"{abs(change):.0%} {'better' if change > 0 else 'worse'} than" if abs(change) >= 0.005 else "level with"
    return (
        f"In closed loop on {truth['slices']} unseen simulated slices, the policy's return is {standing} that of the "
        f"best fixed rate, {truth['best_rate']:g} Hz."
    )

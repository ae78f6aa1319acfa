"""The verdict in plain words."""

from collections import defaultdict
from typing import Any

from titra.report import wording


def verdict_sentence(
    verdict: str,
    value: object,
    usual_care: object,
    gain: object,
    reason: str | None,
    comparator: str = "usual care",
    measure: str = "value",
) -> str:
    if verdict == "unsupported":
        return f"These data cannot say what the policy would do. {reason}"
    opening = {
        "better": "The policy is estimated to do better than",
        "worse": "The policy is estimated to do worse than",
        "unclear": "These data do not show whether the policy does better or worse than",
    }[verdict]
    return (
        f"{opening} {comparator}. With 95% intervals, its {measure} is {value} against {usual_care}, "
        f"a difference of {gain}."
    )


def comparison_sentences(results: dict[str, Any]) -> list[str]:
    """One for usual care, one for each protocol, and one for the pairs."""
    name, risk = results["outcome"]["name"], results["outcome"]["risk"]
    usual = wording.comparator(results["checks"]["treated_by_chance"])
    side = "Lower" if results["outcome"]["event"] else "Higher"
    found = [f"Under {usual}, the {name} is {wording.figure(results['usual_care'], risk)}. {side} is better."]
    refused = defaultdict(list)
    for protocol, it in results["protocols"].items():
        if it["gain"] is None:
            untried = results["diagnostics"][protocol]["untried"]
            places = [it["when"] for it in untried["where"][:1] if it["when"] != "everywhere"]
            where = f" It lacks precedent most where {places[0]}." if places and "never" in it["reason"] else ""
            refused[it["reason"].replace("the policy", "the protocol") + where].append(protocol)
            continue
        said = "not shown to be better or worse" if it["verdict"] == "unclear" else it["verdict"]
        value, gain = wording.figure(it["value"], risk), wording.figure(it["gain"], risk, " points")
        found.append(f"Under {protocol} it would be {value}, a difference of {gain}: {said}.")
    found += [f"These data cannot say what {' or '.join(names)} would do. {why}" for why, names in refused.items()]
    pairs = [it for it in results["contrasts"] if it["difference"]]
    clear = [f"{it['protocol']} is {it['verdict']} than {it['against']}" for it in pairs if it["verdict"] != "unclear"]
    if pairs:
        more = f"; and {len(clear) - 6} more pairs differ" * (len(clear) > 6)
        found.append(f"Between protocols, {'; '.join(clear[:6]) or 'no difference is shown'}{more}.")
    return found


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

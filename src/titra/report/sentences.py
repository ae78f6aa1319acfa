"""The verdict in plain words."""


def verdict_sentence(verdict: str, value: object, usual_care: object, gain: object, reason: str | None) -> str:
    if verdict == "unsupported":
        return f"These data cannot say what the policy would do. {reason}"
    opening = {
        "better": "The policy is estimated to do better than usual care",
        "worse": "The policy is estimated to do worse than usual care",
        "unclear": "These data do not show whether the policy does better or worse than usual care",
    }[verdict]
    return f"{opening}. With 95% intervals, its value is {value} against {usual_care}, a difference of {gain}."

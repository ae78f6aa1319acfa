"""What an ICU study reports of its trained models, as `results.json` holds it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from titra.arrays import Array, Flags, Floats, Integers
from titra.data.disclosure import are_enough
from titra.data.trajectories import Trajectories
from titra.icu import truth
from titra.icu.agreement import Agreement, Spread, steps_to_reach
from titra.icu.design import Design
from titra.icu.extraction import GROUPS, Cohort
from titra.icu.models import MODELS, Model, Models, Run, decisions
from titra.learn.policies.policy import Policy

SUPERVISED, PLAIN, CLONING, FITTED_Q = "Supervised actor-critic", "Actor-critic", "Cloning", "Fitted Q iteration"
SAVED, REPEATING = "Saved policy", "Repeat the last action"
_TRUTH_STAYS = 500
_ACCURACIES = 0.9, 0.95, 0.99
_VITALS = "heart_rate", "respiration_rate", "spo2", "fio2"


def true_values(
    policies: dict[Run, Policy],
    others: dict[str, Policy],
    folds: Sequence[Policy],
    runs: dict[float, list[Run]],
    named: dict[str, float],
    design: Design,
    seed: int,
) -> dict[str, Any]:
    """Of the networks' `policies`, the `others` by name, and the mean of the `folds`, which is estimated."""
    everything = [*policies.values(), *others.values(), *folds]
    usual, *found = truth.true_returns(list(map(truth.advice_of, everything)), design, _TRUTH_STAYS, seed)
    returns = dict(zip(everything, found, strict=True))
    by_weight = {weight: np.array([returns[policies[run]] for run in own]) for weight, own in runs.items()}
    by_name = {name: by_weight[weight] for name, weight in named.items()}
    by_name |= {name: returns[policy][None] for name, policy in others.items()}
    saved = by_name.get(SAVED, by_name[SUPERVISED])[0].mean()

    def summary(each: Floats) -> dict[str, Any]:
        """Of [seeds, stays]. `error` is the simulation's own standard error in the mean gain."""
        values, error = each.mean(axis=1), np.std(each.mean(axis=0) - usual) / _TRUTH_STAYS**0.5
        return {
            "by_seed": values,
            "over_seeds": Spread.of(values),
            "gain": values.mean() - usual.mean(),
            "error": error,
        }

    return {
        "stays": _TRUTH_STAYS,
        "value": saved,
        "estimated": np.mean([returns[policy] for policy in folds]) if folds else saved,
        "usual_care": usual.mean(),
        "policies": {name: summary(by_name[name]) for name in sorted(by_name, key=SAVED.__ne__)},
        "sweep": Spread.of(np.transpose([each.mean(axis=1) for each in by_weight.values()])),
    }


def groups_of(cohort: Cohort, data: Trajectories) -> Array:
    return cohort.stays["group"].loc[data.episode_ids.astype(int)].to_numpy()


def agreement(
    models: Models, test: Trajectories, group: Array, runs: dict[float, list[Run]], named: dict[str, float]
) -> dict[str, Any]:
    """The paper's tables and the sweep. A stay's first row is left out, because it has no last action to repeat."""
    inputs, done = models.inputs(test), decisions(test)
    stays: dict[str, Flags] = {"all": np.ones(test.episodes, bool)} | {name: group == name for name in GROUPS}
    shown = [chosen & (name == "all" or are_enough(test.patient[chosen])) for name, chosen in stays.items()]
    rows = [np.flatnonzero(chosen[test.episode] & (test.step > 0)) for chosen in shown]

    def scores(advice: Sequence[Integers]) -> list[list[Agreement]]:
        return [
            [Agreement.of(ours[it], theirs[it], theirs[it - 1]) for it in rows]
            for ours, theirs in zip(advice, done, strict=True)
        ]

    # Each is [seeds, models, groups, measures].
    found = {weight: np.array([scores(models.advice(run, inputs)) for run in own]) for weight, own in runs.items()}
    listed = {name: found[weight] for name, weight in named.items()}
    listed[REPEATING] = np.array([scores([np.roll(theirs, 1) for theirs in done])])
    swept = np.stack(list(found.values()), axis=1)
    return {
        "agreement": {
            model: {
                name: {
                    "stays": chosen.sum(),
                    "shown": shown[place].any(),
                    "changes": np.sum(done[at][rows[place]] != done[at][rows[place] - 1]),
                    "policies": {policy: _spreads(each[:, at, place]) for policy, each in listed.items()},
                }
                for place, (name, chosen) in enumerate(stays.items())
            }
            for at, model in enumerate(MODELS)
        },
        "sweep": {"weights": list(runs)} | {model: _spreads(swept[:, :, at, 0]) for at, model in enumerate(MODELS)},
    }


def _spreads(each: Floats, measures: Sequence[str] = Agreement._fields) -> dict[str, Spread]:
    """From seeds on the first axis and measures on the last."""
    return {measure: Spread.of(each[..., at]) for at, measure in enumerate(measures)}


def training(models: Models, runs: dict[str, list[Run]]) -> dict[str, Any]:
    def curves(model: Model) -> dict[str, Floats]:
        return {name: np.array([model.curves[run] for run in own]) for name, own in runs.items()}

    def described(model: Model) -> dict[str, Any]:
        learners = {name: _spreads(each, ("q", *Agreement._fields)) for name, each in curves(model).items()}
        return {"learners": learners, "repeating": model.repeating}

    accuracy = {name: each[..., 1] for name, each in curves(models.ventilation).items()}
    shared = np.min([each.max(axis=1) for each in accuracy.values()], axis=0)
    targets: list[Any] = [*_ACCURACIES, shared]
    return {
        "steps": models.checkpoints,
        "ventilation": described(models.ventilation),
        "sedation": described(models.sedation),
        "steps_to_accuracy": [
            {
                "accuracy": np.mean(target),
                "best_of_both": target is shared,
                "steps": {name: steps_to_reach(each, models.checkpoints, target) for name, each in accuracy.items()},
            }
            for target in targets
        ],
    }


def timeline(models: Models, data: Trajectories, stay: int, run: Run, design: Design) -> dict[str, Any]:
    """With no id and no date."""
    own = data.select(data.episode_ids == str(stay))
    inputs, (on, level) = models.inputs(own), decisions(own)
    advised_on, advised_level = models.advice(run, inputs)
    return {
        "hours": (own.step * design.hours).round(2),
        "vitals": {name: own.state[name].to_numpy().round(1) for name in _VITALS},
        "ventilation": {
            "done": on,
            "advised": advised_on,
            "chance": models.chance_of_ventilation(run, inputs).round(4),
        },
        "sedation": {"done": level, "advised": advised_level},
        "in_training": str(stay) in models.train.episode_ids,
    }

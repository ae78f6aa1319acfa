"""The checks on a table and a policy, and the aggregates behind the report's figures."""

from typing import NamedTuple

from titra.evaluation import portrait
from titra.evaluation.departures import Departure, departures, grid
from titra.evaluation.method import FITTED
from titra.evaluation.scoring import Scorer
from titra.learn.policies.policy import Policy


class Diagnostics(NamedTuple):
    """The checks behind one policy's verdict, and the data behind its figures. None of them holds a patient's rows.

    Attributes
    ----------
    patients, episodes : int
        How many the estimate rests on.
    assume : str or None
        What the user vouched for.
    models : dict
        Whose the models of `treatment`, `outcome` and `censoring` were.
    memory : float
        The memory of the weights. It is 1 for the exact product of ratios, and 0 where they are all modelled.
    fitted_effective_patients : float
        The effective sample size of fitted Q evaluation.
    instability : float
        The share of that estimator's variance that is added because a study's folds learned different policies.
    hidden_drivers : bool
        Whether something unrecorded guided treatment, so that there is no estimate.
    habits : bool
        Whether something unrecorded guided treatment, but was shown to have little bearing on the outcome.
    action_persistence : float
        How much more the episodes' treatments vary than their records explain. It is near 1 without such a driver.
    hidden_prognosis : bool
        Whether earlier rows foretell outcomes that the row does not.
    history_share : float
        How much they foretell, as a share of the variance that the row leaves.
    delayed_effects, estimators_disagree : bool
        Whether the policy's actions have effects that the next row does not show, and whether fitted Q evaluation's
        interval then excludes the leading one.
    censored_by_treatment : bool
        Whether patients were lost to follow-up more often after some action.
    treated_by_chance : bool
        Whether nothing in the records foretells treatment, as in a trial.
    beyond_follow_up : float
        The share of the weight that lies past the longest follow-up.
    always_defers, follows_usual_care, needs_previous, needs_history : bool
        As for the `Policy`.
    actions_unknown_to_policy, actions_never_logged : list of str
        The actions that only the table has, and those that only the policy has.
    differences : Differences
        The policy's actions beside the clinicians'.
    departures : list of Departure
        The same in the situations that matter most.
    grids : dict
        With two treatments, the share of the decisions at each pair of their levels, under "Usual care" and "Policy".
    overlap : Overlap
        The check of positivity.
    shift : named tuple or None
        For new patients, the share of rows that lie `outside` the training table, and how each of the `columns` moved.
    drivers : list of named tuples or None
        For each `column`, the share of the advice that would `change` if it were shuffled.
    """

    patients: int
    episodes: int
    assume: str | None
    models: dict[str, str]
    memory: float
    fitted_effective_patients: float
    instability: float
    hidden_drivers: bool
    habits: bool
    action_persistence: float
    hidden_prognosis: bool
    history_share: float
    delayed_effects: bool
    estimators_disagree: bool
    censored_by_treatment: bool
    treated_by_chance: bool
    beyond_follow_up: float
    always_defers: bool
    follows_usual_care: bool
    needs_previous: bool
    needs_history: bool
    actions_unknown_to_policy: list[str]
    actions_never_logged: list[str]
    differences: portrait.Differences
    departures: list[Departure]
    grids: dict[str, list[list[float]] | None]
    overlap: portrait.Overlap
    shift: portrait.Shift | None
    drivers: list[portrait.Influence] | None


def diagnose(scorer: Scorer, policy: Policy | None) -> Diagnostics:
    data, usual, method = scorer.data, scorer.usual, scorer.usual.method
    # A study that stops at hidden drivers describes its own patients.
    new_patients = scorer.target.part is None and not (usual.hidden_drivers and policy and policy.always_defers)
    return Diagnostics(
        patients=data.patients,
        episodes=data.episodes,
        assume=method.assume,
        models=method.models.describe(),
        memory=scorer.applied.weights[scorer.leader].memory,
        fitted_effective_patients=scorer.effective_patients(FITTED),
        instability=scorer.instability,
        hidden_drivers=usual.hidden_drivers,
        habits=bool(usual.habits),
        action_persistence=scorer.nuisance.persistence.ratio,
        hidden_prognosis=usual.hidden_prognosis,
        history_share=scorer.nuisance.history_share,
        delayed_effects=scorer.delayed,
        estimators_disagree=scorer.disputed,
        censored_by_treatment=usual.censored_by_treatment,
        treated_by_chance=usual.treated_by_chance,
        beyond_follow_up=scorer.applied.visits.beyond,
        always_defers=bool(policy and policy.always_defers),
        follows_usual_care=bool(policy and policy.follows_usual_care),
        needs_previous=bool(policy and policy.needs_previous),
        needs_history=bool(policy and policy.needs_history),
        actions_unknown_to_policy=[str(label) for label in scorer.target.unknown],
        actions_never_logged=[str(label) for label in scorer.target.actions[len(data.actions) :]],
        differences=portrait.differences(scorer),
        departures=departures(scorer),
        grids={"Usual care": grid(data), "Policy": grid(data, scorer.target)},
        overlap=portrait.overlap(scorer),
        shift=portrait.shift(policy, data) if policy and new_patients else None,
        drivers=portrait.drivers(policy, data, method.seed) if policy else None,
    )

"""From a table and some protocols to their values and differences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from titra.data.disclosure import FEWEST_PATIENTS
from titra.data.reading import understood
from titra.data.trajectories import Trajectories
from titra.errors import TableError
from titra.evaluation.cohort import Cohort, is_risk
from titra.evaluation.contrasts import Judged, side_by_side
from titra.evaluation.departures import departures, grid, without_precedent
from titra.evaluation.evaluate import as_learned, require_applicable
from titra.evaluation.further import Further
from titra.evaluation.method import FITTED, Method
from titra.evaluation.nuisance.users import Models
from titra.evaluation.scoring import Scorer, UsualCare
from titra.evaluation.sensitivity import sensitivity
from titra.evaluation.target import PREVIOUS, ROW, Target
from titra.evaluation.weights import with_propensities
from titra.learn.policies.policy import Policy
from titra.parallel import workers
from titra.progress import show_progress, stage
from titra.protocols.chart import Chart
from titra.protocols.listing import families, in_words, listed
from titra.protocols.rules import Rule
from titra.report.wording import outcome_of
from titra.studies.comparison import Comparison, ProtocolDiagnostics
from titra.studies.result import context_of

# Of each continuous dose, when there is one or several. They only let the values bend, and hold no dose to a level.
_LEVELS = 4, 3
_NEVER_GIVEN = "(never given)"


def compare(
    data: Trajectories,
    protocols: Any,
    *,
    discount: float | None = None,
    allow_shift: str | Sequence[str] = (),
    assume: str | None = None,
    models: Models | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Estimate what would happen under each protocol, against usual care and against each other.

    Parameters
    ----------
    data : Trajectories
        From `read`, which also takes the doses, the further outcomes and the event, or from `build`.
    protocols : mapping or path
        By name, each one is a SQL expression, a function of a frame of rows, or a `Policy`. With several treatments it
        may map their columns to expressions. A treatment's own column stands for what the clinician would have given.
        A path is a TOML file that has them under ``[protocols]``.
    discount : float, optional
        The weight of the next row's rewards. The default is the table's.
    allow_shift, assume, models, seed, jobs, progress
        As for `evaluate`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import titra
    >>> data = titra.read(titra.synthetic.Dosing().log(200, seed=0))
    >>> guarded = "CASE WHEN creatinine > 2 THEN 'none' ELSE action END"
    >>> result = titra.compare(data, {"guarded": guarded, "low": "'low'"})
    >>> result.to_frame()["protocol"].tolist()
    ['(usual care)', 'guarded', 'low']
    """
    method = Method(assume, models or Models(), seed)
    data = understood(data)
    if data.patients < FEWEST_PATIENTS:
        raise TableError(f"{data.source} has {data.patients} patients, and a comparison needs {FEWEST_PATIENTS}.")
    written, discount = listed(protocols), data.discount(discount)
    if data.regimen and data.given is not None and data.regimen.continuous:
        data = data.recut(data.regimen.coarser(data.given, data.row_patient, _LEVELS[len(data.regimen.parts) > 1]))
    with workers(jobs), show_progress(progress):
        chart = Chart.of(data, seed)
        # Mistakes show before anything is fitted.
        rules = {name: _checked(name, it, chart, allow_shift) for name, it in written.items()}
        idle = Target.deferring(data, data.actions + (_NEVER_GIVEN,) * bool(data.regimen))
        previous = any(it.reach == PREVIOUS if isinstance(it, Rule) else it.needs_previous for it in rules.values())
        idle = replace(idle, reach=PREVIOUS if previous else ROW)
        idle = replace(idle, amounts=data.given) if data.regimen and data.regimen.continuous else idle
        shared, cohort, found = Further(UsualCare.of(data, idle, discount, method)), Cohort(data), {}
        with stage("Estimating the protocols", len(rules)) as advance:
            for name, rule in rules.items():
                found[name] = _Findings.of(rule, shared, idle, cohort)
                advance()
        return _comparison(data, shared, found, cohort, written)


def _checked(name: str, written: Any, chart: Chart, allow_shift: str | Sequence[str]) -> Rule | Policy:
    if isinstance(written, Policy):
        require_applicable(written, as_learned(written, chart.data), allow_shift)
        return written
    rule = Rule.of(written, chart, f"Protocol {name!r}")
    rule.gives(chart.given)
    return rule


class _Findings(NamedTuple):
    """All that is kept of one protocol, so that memory does not grow with their number."""

    main: Judged
    further: dict[str, Judged]
    diagnostics: ProtocolDiagnostics

    @classmethod
    def of(cls, rule: Rule | Policy, further: Further, idle: Target, cohort: Cohort) -> "_Findings":
        usual, nuisance = further.usual, further.usual.nuisance
        if isinstance(rule, Rule):
            target = rule.target(idle, with_propensities(nuisance.data, nuisance.treatment))
        else:
            target = Target.of_policy(rule, data := as_learned(rule, nuisance.data))
            # Models of other actions, of decisions that are held, or of another history, cannot be shared.
            if target.actions != idle.actions or target.since_decision.any() or rule.needs_history:
                further = Further(usual := UsualCare.of(data, target, nuisance.discount, usual.method))
        scorer = Scorer(usual, target)
        main = Judged.of(scorer)
        diagnostics = ProtocolDiagnostics(
            effective_sample_size=scorer.effective_patients(scorer.leader),
            memory=scorer.applied.weights[scorer.leader].memory,
            estimator=scorer.leader,
            beyond_follow_up=scorer.applied.visits.beyond,
            not_markov=scorer.leader == FITTED and (usual.hidden_prognosis or scorer.delayed or scorer.disputed),
            modifies=target.overall is not None or target.amounts is not None or bool(target.defers.any()),
            untried=without_precedent(scorer),
            missing=rule.turns_on_missing() if isinstance(rule, Rule) else [],
            departures=departures(scorer),
            balance=cohort.balance(scorer),
            grid=grid(scorer.data, target),
            sensitivity=sensitivity(scorer),
            curve=further.curve(scorer),
        )
        return cls(main, {name: Judged.of(scorer.on(it)) for name, it in further.outcomes.items()}, diagnostics)


def _comparison(
    data: Trajectories, shared: Further, found: dict[str, _Findings], cohort: Cohort, written: dict[str, Any]
) -> Comparison:
    usual, discount = shared.usual, shared.usual.nuisance.discount
    risks = {
        name: name not in data.outcomes or (discount == 1 and is_risk(data.outcomes[name], data))
        for name in shared.outcomes
    }
    context = context_of(data, None, usual.method.seed) | {"outcome": outcome_of(data, discount)}
    main = side_by_side(
        usual, {name: it.main for name, it in found.items()}, main=True, risk=context["outcome"]["risk"]
    )
    outcomes = {
        outcome: side_by_side(
            own, {name: it.further[outcome] for name, it in found.items()}, main=False, risk=risks[outcome]
        )
        for outcome, own in shared.outcomes.items()
    }
    context |= {
        "rules": {name: in_words(it) for name, it in written.items()},
        "families": families(written),
        "risks": risks,
        "discount": discount,
        "estimator": usual.method.leader,
        "models": usual.method.models.describe(),
        "checks": {
            "hidden_drivers": usual.hidden_drivers,
            "action_persistence": usual.nuisance.persistence.ratio,
            "censored_by_treatment": usual.censored_by_treatment,
            "treated_by_chance": usual.treated_by_chance,
            "known_propensities": data.propensity is not None,
            "decisions": int(np.max(data.lengths)),
        },
        "cohort": cohort.patients(),
        "usual_curve": shared.curve(),
        "usual_grid": grid(data),
    }
    return Comparison(*main, outcomes, {name: it.diagnostics for name, it in found.items()}, context)

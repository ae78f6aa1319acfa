"""The main jobs on a simulated ward, where the truth is known."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from titra.atomic import write_files
from titra.data.files import write_table
from titra.data.reading import read
from titra.data.trajectories import Trajectories
from titra.learn.policies.ward import agent_of
from titra.progress import stage
from titra.report.page import Exhibit
from titra.report.sentences import comparison_sentences, truth_sentence
from titra.studies.comparing import compare
from titra.studies.study import run_study
from titra.synthetic import Dosing
from titra.synthetic.episodes import Chooser

_STAYS = 4_000
# With this much harm to damaged kidneys, no one dose suits everyone.
_WARD = Dosing(toxicity=2.0)
_THRESHOLDS = 2.6, 2.3, 2.0, 1.7
_TABLE = "simulated_stays.csv"


def _stays(seed: int) -> tuple[Trajectories, bytes]:
    """Through a file, as a user's data would come. Observational records have no propensities."""
    with TemporaryDirectory() as scratch:
        write_table(_WARD.log(_STAYS, seed).drop(columns="propensity"), table := Path(scratch) / _TABLE)
        return read(table), table.read_bytes()


def protocols(folder: Path, seed: int) -> Exhibit:
    """Write into `folder` a comparison of rules that give one step less to patients with a high creatinine."""
    rule = "CASE WHEN creatinine <= {above} THEN action WHEN action = 'high' THEN 'low' ELSE 'none' END"
    written = {"less above": {"action": rule, "above": _THRESHOLDS}}
    result = compare(_stays(seed)[0], written, seed=seed)

    def less(above: float) -> Chooser:
        lowered = np.eye(3)[[0, 0, 1]]
        return lambda seen: _WARD.usual_care(seen) @ lowered * (seen[["creatinine"]].to_numpy() > above)

    with stage("Simulating the true values"):
        values = (_WARD.value(less(it), 20_000) for it in (np.inf, *_THRESHOLDS))
        truth = dict(zip(["usual care", *result.protocols], values, strict=True))
    result = replace(result, context=result.context | {"simulated_truth": truth})
    result.save(folder)
    name = next(iter(result.protocols))
    return Exhibit(
        title="Protocols on a simulated ward",
        verdict=result.protocols[name].verdict,
        summary=" ".join(comparison_sentences(result.to_dict())[:2]),
        truth=f"In the simulator, the true values are {truth['usual care']:.1%} and {truth[name]:.1%}.",
        data=_TABLE,
    )


def run(folder: Path, seed: int) -> Exhibit:
    """Write the study into `folder`, and the simulated table beside it."""
    ward, (data, content) = _WARD, _stays(seed)
    result = run_study(data, seed=seed)
    assert result.policy is not None
    with stage("Simulating the true values"):
        advice = (agent_of(it, ward.actions).advise for it in (result.policy, *result.fold_policies))
        saved, *folds = (ward.value(it, 20_000) for it in advice)
        truth = {
            "value": saved,
            "folds": sum(folds) / len(folds),
            "usual_care": ward.value(ward.usual_care),
        }
    result = replace(result, context=result.context | {"simulated_truth": truth})
    write_files(result.files(folder) | {folder.parent / _TABLE: content})
    return Exhibit(
        title="Dosing on a simulated ward",
        verdict=result.verdict,
        summary=result.summary,
        truth=truth_sentence(truth, 3),
        data=_TABLE,
    )

"""The main job on a simulated ward, where the truth is known."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from titra.atomic import write_files
from titra.data.files import write_table
from titra.data.reading import read
from titra.progress import stage
from titra.report.page import Exhibit
from titra.report.sentences import truth_sentence
from titra.studies.study import run_study
from titra.synthetic import Dosing, following

_STAYS = 4_000


def run(folder: Path, seed: int) -> Exhibit:
    """Write the study into `folder`, and the simulated table beside it."""
    ward = Dosing()
    with TemporaryDirectory() as scratch:
        # Through a file, as a user's data would come. Observational records have no propensities.
        table = Path(scratch) / "simulated_stays.csv"
        write_table(ward.log(_STAYS, seed).drop(columns="propensity"), table)
        content, result = table.read_bytes(), run_study(read(table), seed=seed)

    assert result.policy is not None
    with stage("Simulating the true values"):
        advice = (following(it.recommend, ward.actions) for it in (result.policy, *result.fold_policies))
        saved, *folds = (ward.value(it, 20_000) for it in advice)
        truth = {
            "value": saved,
            "folds": sum(folds) / len(folds),
            "usual_care": ward.value(ward.usual_care),
        }
    result = replace(result, context=result.context | {"simulated_truth": truth})
    write_files(result.files(folder) | {folder.parent / table.name: content})
    return Exhibit(
        title="Dosing on a simulated ward",
        verdict=result.verdict,
        summary=result.summary,
        truth=truth_sentence(truth, 3),
        data=table.name,
    )

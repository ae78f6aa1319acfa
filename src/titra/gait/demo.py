"""The gait study on simulated walkers."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from titra.gait.walks.cohort import read
from titra.gait.walks.walkers import write_walkers
from titra.report.page import Exhibit

# The fewest in a group that the report will compare.
_EACH = 5


def run(folder: Path, seed: int) -> Exhibit:
    from titra.gait.study import run_study

    with TemporaryDirectory() as scratch:
        write_walkers(scratch, _EACH, seed)
        cohort = replace(read(scratch), name="simulated walkers")
    result = run_study(cohort, seed=seed)
    result.save(folder)
    return Exhibit(
        title="A basal ganglia model of simulated walkers",
        verdict="fitted",
        summary=result.summary,
        truth="The walkers are correlated noise, with no basal ganglia behind them. That the network foretells them "
        "shows that a good forecast is no evidence for its anatomy.",
    )

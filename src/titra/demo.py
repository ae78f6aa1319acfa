"""Every study on simulated data, behind one front page."""

from collections.abc import Callable
from pathlib import Path

from titra.atomic import require_free, write_files
from titra.epilepsy import demo as epilepsy
from titra.gait import demo as gait
from titra.icu import demo as icu
from titra.report.page import Exhibit, render_index
from titra.studies import demo as table

# Each writes its study into the folder of its name.
STUDIES: dict[str, Callable[[Path, int], Exhibit]] = {
    "table": table.run,
    "protocols": table.protocols,
    "epilepsy": epilepsy.run,
    "icu": icu.run,
    "gait": gait.run,
}


def run_demo(folder: Path, seed: int) -> list[Exhibit]:
    require_free([folder / "index.html", *(folder / name / "report.html" for name in STUDIES)])
    exhibits = {name: run(folder / name, seed) for name, run in STUDIES.items()}
    write_files({folder / "index.html": render_index(exhibits).encode()})
    return list(exhibits.values())

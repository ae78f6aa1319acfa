import pytest
from walks import ODD

from titra import gait


@pytest.fixture(scope="module", autouse=True)
def few_draws():
    with pytest.MonkeyPatch.context() as patch:
        for module in ("model", "held_out"):
            patch.setattr(f"titra.gait.pooled.{module}.DRAWS", 32)
        yield


@pytest.fixture(scope="session")
def walks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    gait.write_walkers(folder, each=2)
    (folder / "simulated_park2.csv").rename(folder / f"{ODD}.csv")
    return folder

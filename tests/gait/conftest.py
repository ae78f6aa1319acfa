import pytest
from walks import ODD

from titra import gait


@pytest.fixture(scope="session")
def walks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    gait.write_walkers(folder, each=2)
    (folder / "simulated_park2.csv").rename(folder / f"{ODD}.csv")
    return folder

from pathlib import Path

import pytest
from hypothesis import settings

from tables import sign_task
from titra.cli import main

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TITRA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def real_data():
    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"real data not found: {SHARED / name}")
        return SHARED / name

    return find


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sign_task(150).to_csv("train.csv", index=False)
    sign_task(80, seed=5).to_csv("test.csv", index=False)

    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return call

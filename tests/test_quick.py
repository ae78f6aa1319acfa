"""One short pass through each library that titra stands on. CI also runs this file at other versions of them."""

from pathlib import Path

import pandas as pd
import pytest

import titra
from tables import one_cure, sign_task

STORED = Path(__file__).parent / "stored"


def test_a_study_is_saved_and_its_policy_opens(tmp_path):
    sign_task(150).to_parquet(tmp_path / "table.parquet")
    result = titra.run_study(titra.read(tmp_path / "table.parquet"))
    result.save(tmp_path / "study")
    assert result.verdict == "better"
    assert titra.load(tmp_path / "study/policy.titra").advise({"x": 2.0}, step=0).action == "b"


def test_a_protocol_in_sql_is_compared():
    found = titra.compare(titra.read(sign_task(150)), {"sign": "CASE WHEN x > 0 THEN 'b' ELSE 'a' END"})
    assert found.protocols["sign"].gain.low < 1.5 < found.protocols["sign"].gain.high


def test_a_network_learns():
    policy = titra.ConservativeQ(steps=500).fit(titra.read(sign_task(150)))
    assert [policy.advise({"x": x}, step=0).action for x in (-1.0, 1.0)] == ["a", "b"]


def test_a_stored_policy_remembers():
    advice = titra.load(STORED / "format-4-memory.titra").recommend(one_cure(12, 9).round({"x": 3}))
    assert advice.p_a.to_numpy() == pytest.approx(pd.read_csv(STORED / "format-4-memory.csv").p_a)


def test_a_recipe_builds_a_table(tmp_path):
    titra.icu.simulate(tmp_path, 10)
    assert 5 < titra.read(titra.build("ventilation", tmp_path).table).episodes <= 10

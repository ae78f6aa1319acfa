"""Nothing that is shown or stored rests on fewer than ten patients."""

import json
import re

import numpy as np
import pytest
from safetensors import safe_open

import titra
from tables import probabilities, steps
from titra.data.disclosure import Shared, patients_by
from titra.learn.rules.network import Scaler

pytestmark = pytest.mark.filterwarnings("ignore::titra.DataWarning")
PLANTED = 7_654_321.0


def planted(seed=0):
    """Nine patients with many rows, and unusual rewards, have values and a level that nobody else has."""
    frame = steps([40] * 9 + [3] * 120, seed)
    few = frame.episode < 9
    return frame.assign(
        lone=np.where(few, PLANTED, np.nan),
        spike=np.where(few, PLANTED, 0),
        outlier=np.where(few, PLANTED, frame.x**2),
        sparse=np.where(frame.episode == 0, PLANTED, frame.x.where(frame.episode % 12 == 11)),
        disease=np.where(few, "kuru", np.where(frame.episode % 2, "flu", "gout")),
        reward=1.0 * (few == (frame.action == "b")),
    )


def gives_it_away(text):
    """Anything from a hundredth of the value up would: a midpoint, a mean over the rows, or a deviation."""
    numbers = re.findall(r"(?<![\w.#])\d[\d,]*\.?\d*(?:e\+\d+)?(?!\w)", text)
    return "kuru" in text or any(PLANTED / 100 < float(it.replace(",", "")) < 2 * PLANTED for it in numbers)


def test_patients_are_counted_and_not_rows():
    assert patients_by(np.array([0, 0, 0, 1, 1, -1]), np.array([4, 4, 4, 0, 1, 2]), 3).tolist() == [1, 2, 0]
    patient = np.repeat(range(30), 2)
    assert Shared.of(patient + np.tile([0, 0.5], 30), patient)[:2] == (9, 20.5)
    assert Shared.of(np.where(patient < 9, 1.0, np.nan), patient) is None


@pytest.mark.parametrize("learner", [titra.ConservativeQ(steps=200), titra.FittedQ(trees=5, caution=None)])
def test_a_planted_value_is_in_no_output(learner, tmp_path):
    subgroups = ["lone", "spike", "outlier", "sparse", "disease"]
    result = titra.run_study(titra.read(planted()), candidates=[learner], subgroups=subgroups)
    result.save(tmp_path / "study")
    titra.evaluate(result.policy, titra.read(planted(1))).save(tmp_path / "evaluation")
    for path in [*tmp_path.glob("*/results.json"), *tmp_path.glob("*/report.html")]:
        assert not gives_it_away(re.sub(r"base64,[\w+/=]*", "", path.read_text(encoding="utf-8"))), path
    with safe_open(tmp_path / "study" / "policy.titra", "numpy") as file:
        scaler = [file.get_tensor(name).tolist() for name in file.keys() if "scaler" in name]  # noqa: SIM118
        assert not gives_it_away(f"{file.metadata()} {scaler}")
    assert gives_it_away(planted().describe().to_csv())


def test_the_check_command_prints_none(run):
    planted().to_csv("planted.csv", index=False)
    status, printed = run("check planted.csv")
    assert (status, gives_it_away(printed)) == (0, False)


def test_an_ordinary_column_keeps_its_own_mean_and_deviation():
    x = np.random.default_rng(0).normal(5, 2, (300, 1))
    for patients in 10, 19, 20, 21, 300:
        scaler = Scaler.fit(x[:patients], np.arange(patients))
        assert (*scaler.centre, *scaler.spread) == pytest.approx((x[:patients].mean(), x[:patients].std()))


def test_a_table_of_a_few_patients_gives_no_figure(tmp_path):
    frame = steps([30] * 4).assign(reward=PLANTED / 30, y=PLANTED)
    titra.evaluate(probabilities(frame, b=1), titra.read(frame)).save(tmp_path)
    assert json.loads((tmp_path / "results.json").read_bytes())["verdict"] == "unsupported"
    assert not any(gives_it_away(path.read_text(encoding="utf-8")) for path in tmp_path.iterdir())
    assert not gives_it_away(str(titra.ConservativeQ(steps=10).fit(titra.read(frame)).rule.scaler))

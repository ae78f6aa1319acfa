import numpy as np
import pandas as pd
import pytest

import titra
from tables import infusions
from titra.data.treatments import Treatment
from titra.learn.models.kinship import kinships


def read(frame, **options):
    return titra.read(frame, **{"action": "fluid,pressor", "doses": "fluid", "ends": "outcome"} | options)


def test_shifts_of_a_continuous_dose_have_their_exact_effects():
    protocols = {
        "more": {"fluid": "fluid + 0.45"},
        "both": lambda rows: {"fluid": rows.fluid + 0.45, "pressor": 1},
        "pressor": {"pressor": 1},
        "tenfold": {"fluid": "10 * fluid"},
    }
    found = titra.compare(read(infusions()), protocols, progress=False).protocols
    more = (1 - 0.55**2) / 2
    for name, gain in {"more": more, "both": more + 0.25, "pressor": 0.25}.items():
        assert found[name].gain.low < gain < found[name].gain.high < found[name].gain.low + 0.25
    assert found["tenfold"].verdict == "unsupported"


def test_a_dose_between_the_few_that_are_given_has_no_precedent():
    frame = infusions(1_500).assign(fluid=lambda it: 100 * it.fluid.clip(3, 5).round())
    protocols = {"fifth": {"fluid": "0.8 * fluid"}, "step": {"fluid": "least(fluid + 100, 500)"}}
    found = titra.compare(read(frame), protocols, progress=False).protocols
    assert (found["fifth"].verdict, found["step"].gain is None) == ("unsupported", False)


def test_levels_set_no_dose_apart_and_lie_in_their_own_ranges():
    rng = np.random.default_rng(0)
    for scale in 1e-4, 1, 1e5:
        amounts = scale * rng.lognormal(size=2_000) * (rng.random(2_000) < 0.6)
        dose = Treatment.of_dose("dose", amounts, np.arange(2_000), 5)
        assert dose.levels[0] == dose.edges[0] == 0
        assert dose.level(np.array(dose.levels)).tolist() == [0, 1, 2, 3, 4]
        assert np.bincount(dose.level(amounts))[1:] == pytest.approx(300, abs=50)


def test_neighbouring_doses_and_drugs_are_kin():
    frame = infusions(500).assign(fluid=lambda it: it.fluid.clip(3, 5).round())
    product, mean, _ = kinships(read(frame))
    near, far = np.exp(-0.5), np.exp(-2)
    assert product[0] == pytest.approx([1, 0, near, 0, far, 0])
    assert mean[0] == pytest.approx([1, 0.5, (1 + near) / 2, near / 2, (1 + far) / 2, far / 2])


def test_a_study_advises_in_the_tables_units(tmp_path):
    result = titra.run_study(read(infusions()), candidates=[titra.FittedQ()], progress=False)
    result.save(tmp_path)
    assert "The levels of fluid are" in (tmp_path / "report.html").read_text("utf-8")
    policy, new = titra.load(tmp_path / "policy.titra"), infusions(1_500, seed=1)
    advice = policy.recommend(new[["episode", "x"]])
    own = advice.defer == 0
    assert own.mean() > 0.8
    assert np.mean((advice.fluid - 5 - new.x)[own] ** 2) < 0.7
    assert advice.pressor[own].mean() > 0.8
    assert policy.treatments(advice.action[own].iloc[0]) == advice.loc[own, ["fluid", "pressor"]].iloc[0].to_dict()
    assert titra.evaluate(policy, read(new), progress=False).verdict == "better"
    assert titra.compare(read(new), {"learned": policy}, progress=False).protocols["learned"].verdict == "better"
    with pytest.raises(titra.SettingError, match="--action fluid,pressor --doses fluid"):
        titra.evaluate(policy, titra.read(new, action="pressor", ends="outcome"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"fluid": lambda it: it.fluid.mask(it.index == 3)}, {}, "row 3.* Put 0 where none"),
        ({}, {"doses": "x"}, "not a treatment"),
        ({"propensity": 0.5}, {}, "not amounts"),
        ({}, {"bins": [1, 2]}, "one dose"),
        ({"pressor": lambda it: it.index % 100}, {}, "combinations"),
    ],
)
def test_a_mistaken_dose_is_named(change, options, message):
    with pytest.raises(titra.TitraError, match=message):
        read(infusions(300).assign(**change), **options)


def test_a_fifth_less_of_a_dose_that_is_charted_in_coarse_steps():
    rng, held = np.random.default_rng(3), []
    for _ in range(3):
        x = rng.normal(size=3_000)
        fluid = 50 * np.round(rng.gamma(4, 75 * np.exp(0.25 * x)) / 50)
        frame = pd.DataFrame({"episode": range(len(x)), "x": x, "fluid": fluid, "terminal": 1})
        frame["reward"] = x - fluid / 200 + rng.normal(size=len(x))
        data = titra.read(frame, action="fluid", doses="fluid")
        found = titra.compare(data, {"drier": "0.8 * fluid"}, progress=False).protocols["drier"]
        assert found.verdict == "better"
        held.append(found.gain.low < 0.2 * fluid.mean() / 200 < found.gain.high)
    assert sum(held) >= 2

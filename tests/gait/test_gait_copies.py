import numpy as np
import pytest
from walks import strides

from titra import DataWarning, SettingError, gait
from titra.gait.roles import assign
from titra.gait.walks.copies import find_copies
from titra.gait.walks.walk import Walk

NOBODY = {"healthy": None, "patients": None}
FORMS = {
    "exact": lambda walk: walk,
    "in whole milliseconds": lambda walk: (1_000 * walk).round(),
    "in hundredths": lambda walk: walk.round(2),
    "cut at both ends": lambda walk: walk[37:-41],
}


def cohort(folder, **copies):
    walks = {"control1": strides(1), "control2": strides(2), "park1": strides(3, "park")} | copies
    for name, walk in walks.items():
        np.savetxt(folder / f"{name}.txt", walk, "%g")
    with pytest.warns(DataWarning, match=f"'control2', '{next(iter(copies))}' are the same walk"):
        return gait.read(folder)


@pytest.mark.parametrize("form", FORMS)
def test_a_walk_in_two_groups_is_named_and_fitted_in_neither(tmp_path, form):
    read = cohort(tmp_path, park2=FORMS[form](strides(2)))
    assert len(read.features()) == 4
    with pytest.warns(DataWarning, match="is left out. It is the same walk"):
        roles, left_out = assign(read, NOBODY)
    assert [[walk.subject for walk in role.walks] for role in roles] == [["control1"], ["park1"]]
    assert [it.subject for it in left_out] == ["control2", "park2"]


def test_a_walk_repeated_within_a_group_is_fitted_once(tmp_path):
    read = cohort(tmp_path, control3=strides(2))
    with pytest.warns(DataWarning, match="control3 is left out"):
        (healthy, _), _ = assign(read, NOBODY)
    assert [walk.subject for walk in healthy.walks] == ["control1", "control2"]
    with pytest.raises(SettingError, match=r"'control3' cannot be the base\. It is the same walk as 'control2'"):
        gait.run_study(read, protocol="paper", healthy_base="control3")


@pytest.mark.parametrize(("spread", "decimals"), [(0.001, 4), (0.005, 2), (0.02, 2)])
def test_steady_walkers_with_one_mean_are_no_copies(tmp_path, spread, decimals):
    series = np.random.default_rng(0).normal(1.1, spread, (40, 250)).round(decimals)
    assert find_copies([Walk(str(at), None, tmp_path, it) for at, it in enumerate(series)]) == []


@pytest.mark.filterwarnings("ignore::titra.DataWarning")
def test_gaitndd_has_no_copies(real_data):
    assert find_copies(gait.read(real_data("gaitndd")).walks) == []

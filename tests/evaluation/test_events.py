import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import titra

ARMS = {"control": 0, "treated": 1}
TIMED = {"event": "died", "follow_up": "days", "horizon": 10}


def cohort(episodes=4_000, seed=0, lost=1.0):
    """Frail patients are treated more, die sooner and are lost far sooner. Treatment halves the hazard of death."""
    rng = np.random.default_rng(seed)
    frail = rng.integers(2, size=episodes)
    treated = 1 * (rng.random(episodes) < expit(2 * frail - 1))
    rates = (0.02 + 0.1 * frail) / (1 + treated), np.full(episodes, 0.03), lost * (0.01 + 0.15 * frail) + 1e-12
    times = np.array([rng.exponential(1 / it) for it in rates])
    first = times.argmin(axis=0)
    columns = {"frail": frail, "action": treated, "days": times.min(axis=0), "died": first == 0, "left": first == 1}
    return pd.DataFrame({"episode": range(episodes)} | columns)


def incidence(treated, time):
    rate = np.array([0.02, 0.12]) / (1 + treated)
    return np.mean(rate / (rate + 0.03) * (1 - np.exp(-(rate + 0.03) * time)))


def test_informative_censoring_and_a_competing_event_are_made_up_for():
    result = titra.compare(titra.read(cohort(12_000), competing="left", **TIMED), ARMS, progress=False)
    for name, arm in ARMS.items():
        curve = result.diagnostics[name].curve
        assert curve.estimate == pytest.approx([incidence(arm, it) for it in curve.time], abs=0.025)
        assert (curve.estimate[-1], curve.low[-1]) == result.protocols[name].value[:2]
    (found,) = result.contrasts
    assert (found.verdict, result.protocols["treated"].verdict) == ("worse", "better")
    assert found.ratio.low < incidence(0, 10) / incidence(1, 10) < found.ratio.high
    assert result.outcomes["left"].contrasts[0].difference.estimate < 0
    assert "10-day risk of died" in result.summary


def test_without_censoring_the_risk_is_the_share_with_the_event():
    frame = cohort(500, lost=0).rename(columns={"days": "time"})
    result = titra.compare(titra.read(frame, **TIMED | {"follow_up": "time"}, competing="left"), ARMS, progress=False)
    assert result.usual_care.estimate == pytest.approx(np.mean(frame.died & (frame.time <= 10)))


def test_rows_give_the_risk_that_follow_up_times_do():
    frame = cohort(5_000).assign(days=lambda it: np.ceil(it.days / 2) * 2)
    rows = frame.loc[frame.index.repeat(np.minimum(frame.days // 2, 8).astype(int))]
    rows = rows.assign(time=rows.groupby("episode").cumcount())
    rows[["died", "left"]] &= (2 * rows.time + 2 == rows.days).to_numpy()[:, None]
    one = titra.read(frame, competing="left", **TIMED)
    many = titra.read(rows.drop(columns="days"), event="died", competing="left", horizon=5)
    assert (many.lengths.max(), many.events.late_rows) == (5, np.sum(rows.time >= 5))
    first, second = (titra.compare(it, {"same": "action"}, progress=False).usual_care for it in (one, many))
    assert first == pytest.approx(second, abs=0.006)


def test_a_study_of_an_event_lowers_its_risk(tmp_path):
    data = titra.read(cohort(6_000), competing="left", **TIMED)
    result = titra.run_study(data, candidates=[titra.FittedQ()], progress=False)
    assert result.verdict == "better"
    assert 0 < result.value.estimate < result.usual_care.estimate
    assert result.gain.high < 0 < result.baselines["Always 0"].gain.low
    assert result.policy.recommend(pd.DataFrame({"episode": [1], "frail": [1]})).action[0] == 1
    assert list(result.outcomes) == ["left"]
    result.save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "lower is better" in page
    assert "does worse than" not in page


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"horizon": None}, "needs a --horizon"),
        ({}, {"horizon": 1e4}, "only 0 episodes are followed"),
        ({}, {"event": None}, "Name its column with --event"),
        ({"days": -1}, {}, "column 'days', row 0"),
        ({"died": 2}, {}, "neither 0 nor 1"),
        ({"died": 1, "left": 1}, {"competing": "left"}, "came first"),
        ({}, {"state": ["days"]}, "not known before"),
        ({"episode": lambda it: it.index // 2, "time": lambda it: it.index % 2}, {}, "later rows follow"),
    ],
)
def test_a_mistaken_event_is_named(change, options, message):
    with pytest.raises(titra.TitraError, match=message):
        titra.read(cohort(200).assign(**change), **TIMED | options)


def test_a_real_trials_arms_get_their_kaplan_meier_risks(real_data):
    frame = pd.read_csv(real_data("actg175/actg175.csv"))
    timed = {"event": "cens", "follow_up": "days", "horizon": 1_000}
    state = ["age", "wtkg", "karnof", "preanti", "symptom", "cd40", "cd80"]
    data = titra.read(frame, episode="pidnum", action="arms", outcomes="cd420", state=state, **timed)
    result = titra.compare(data, {str(it): it for it in range(4)}, progress=False)
    for arm, own in frame.groupby("arms"):
        deaths = own.days[(own.cens == 1) & (own.days <= 1_000)].value_counts()
        risk = 1 - np.prod([1 - count / np.sum(own.days >= day) for day, count in deaths.items()])
        assert result.protocols[str(arm)].value.estimate == pytest.approx(risk, abs=0.015)
    errors = frame.groupby("arms").cd420.sem()
    for it in result.outcomes["cd420"].contrasts:
        plain = np.hypot(errors[int(it.protocol)], errors[int(it.against)])
        assert it.pointwise.high - it.pointwise.low < 0.9 * 2 * 1.96 * plain


def visited(days, lost=(400, 400), episodes=2_500):
    """A trial of no effect, with a row at each of those days."""
    rng = np.random.default_rng(0)
    arm, death = rng.integers(2, size=episodes), rng.exponential(500, episodes)
    end = np.minimum(death, rng.exponential(np.take(lost, arm)))
    frame = pd.DataFrame(
        {"episode": range(episodes), "action": arm, "days": end, "died": death == end, "x": rng.random(episodes)}
    )
    return pd.concat(frame[frame.days > it].assign(time=it) for it in days)


@pytest.mark.parametrize("days", [(0, 7, 30, 90, 180), (0, 7, 180, 360)])
def test_uneven_visits_and_losses_leave_the_risk_alone(days):
    data = titra.read(visited(days, (2_000, 300)), **TIMED | {"horizon": 365})
    result = titra.compare(data, ARMS, progress=False)
    for it in result.usual_care, *(it.value for it in result.protocols.values()):
        assert it.low < 1 - np.exp(-365 / 500) < it.high < it.low + 0.12


def test_an_outcome_that_one_arm_had_less_time_to_show_has_no_direction():
    frame = visited([0], (2_000, 150)).assign(injury=lambda it: it.days > 400 * it.x)
    data = titra.read(frame, outcomes="injury", ignore="x", **TIMED | {"horizon": 200})
    assert titra.compare(data, ARMS, progress=False).outcomes["injury"].contrasts[0].verdict == "unsupported"


def test_visit_numbers_are_not_taken_for_days_nor_a_last_rows_outcome_dropped():
    frame = visited([0, 180], episodes=300)
    with pytest.raises(titra.TableError, match="another scale"):
        titra.read(frame.assign(time=frame.time // 180), **TIMED)
    with pytest.raises(titra.TableError, match="last row past the horizon"):
        titra.read(frame.assign(stay=frame.time), outcomes="stay", **TIMED)


def test_no_events_leave_room_for_some():
    data = titra.read(cohort(300).assign(died=0, days=20), ignore="left", **TIMED)
    assert titra.compare(data, ARMS, progress=False).usual_care == pytest.approx((0, 0, 3 / 300), abs=1e-3)

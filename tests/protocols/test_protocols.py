import numpy as np
import pandas as pd
import pytest

import titra
from titra.evaluation.target import Target
from titra.protocols.chart import Chart
from titra.protocols.listing import families, listed
from titra.protocols.rules import Rule


@pytest.fixture(scope="module")
def small():
    frame = pd.DataFrame(
        {
            "episode": list("aaabbb"),
            "time": [0, 2, 4, 0, 2, 4],
            "Mean BP": [60, 70, np.nan, 80, 62, 61],
            "unit": ["icu"] * 3 + ["ward"] * 3,
            "action": ["on", "off", "off", "off", "off", "on"],
            "reward": [0, 0, 1, 0, 0, 0],
            "aki": [0, 1, 0, 0, 0, 0],
        }
    )
    return titra.read(frame, ends="outcome", outcomes="aki", state=["Mean BP", "unit"])


def rule(data, written):
    return Rule.of(written, Chart.of(data, 0), "Protocol 'p'")


def target(data, written, on=0.25):
    return rule(data, written).target(Target.deferring(data, data.actions), np.tile([1 - on, on], (len(data), 1)))


def when(condition):
    return f"CASE WHEN {condition} THEN 'on' ELSE 'off' END"


@pytest.mark.parametrize(
    ("written", "on"),
    [
        ("'on'", "111111"),
        ("OFF", "000000"),
        (when("mean_bp < 65"), "100011"),
        (when("unit = 'ICU' AND time >= 2"), "011000"),
        (when("step = 0"), "100100"),
        (when("previous_action = 'on'"), "010000"),
        (when("lag(action) OVER () = 'on'"), "010000"),
        (when("previous_mean_bp < 65"), "010001"),
        (when("min(mean_bp) OVER (PARTITION BY episode ORDER BY time) < 65"), "111011"),
        (when("count(*) FILTER (WHERE mean_bp < 65) OVER (ORDER BY time) >= 2"), "000001"),
        (when("bool_or(action = 'on') OVER (ORDER BY step ROWS BETWEEN 5 PRECEDING AND 1 PRECEDING)"), "011000"),
        (lambda rows: np.where(rows["Mean BP"] < 65, "on", "off"), "100011"),
        (lambda row: "on" if row["Mean BP"] < 65 and row.unit == "ward" else "off", "000011"),
        (lambda rows: rows.groupby("episode").action.shift().fillna("off"), "010000"),
        (lambda rows: "on", "111111"),
    ],
)
def test_a_protocol_reads_the_row_and_its_history(small, written, on):
    found = target(small, written)
    assert found.probabilities[:, 1].tolist() == found.chances[:, 1].tolist() == list(map(float, on))


@pytest.mark.parametrize(
    "written",
    [
        "CASE WHEN mean_bp < 61 THEN 'on' WHEN previous_action = 'on' THEN 'off' ELSE action END",
        lambda it: it.action.mask(it.groupby("episode").action.shift() == "on", "off").mask(it["Mean BP"] < 61, "on"),
    ],
)
def test_a_modified_treatment_moves_the_clinicians_chances(small, written):
    found = target(small, written)
    assert found.chances[:, 1].tolist() == [1, 0, 0.25, 0.25, 0.25, 0.25]
    assert found.probabilities[:, 1].tolist() == [1, 0, 0, 0, 0, 1]
    assert found.defers.tolist() == [False, False, True, True, True, True]


@pytest.mark.parametrize(
    "written",
    [
        "CASE WHEN random() < 0.5 THEN 'on' ELSE action END",
        lambda rows: rows.action.mask(rows.random < 0.5, "on"),
    ],
)
def test_a_random_protocol_has_its_exact_chances(small, written):
    assert target(small, written).chances[:, 1] == pytest.approx(0.5 + 0.5 * 0.25)


def test_a_function_with_its_own_random_numbers_cannot_see_ahead(small):
    rng, seen = np.random.default_rng(0), []

    def peeking(rows):
        seen.append(rows)
        return np.where(
            rows.groupby("episode").step.transform("max") > rows.step, "on", rng.choice(["on", "off"], len(rows))
        )

    assert 0.3 < target(small, peeking).chances[[0, 1, 3, 4], 1].mean() < 0.7


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("CASE WHEN mean_bp < THEN 'on' END", "not valid SQL"),
        ("'on", "not closed"),
        ("'on'; DROP TABLE chart", "one SQL expression"),
        ("", "one SQL expression"),
        (when("mean_pb < 65"), "unknown column 'mean_pb'. Did you mean 'Mean BP'"),
        ("'maybe'", "unknown action 'maybe'"),
        (when("unit = 'wrad'"), "'wrad', which it never holds"),
        (when("mean_bp = 'low'"), "holds numbers"),
        ("CASE WHEN mean_bp < 65 THEN 'on' WHEN mean_bp >= 65 THEN 'off' END", "NULL .* step 3 of episode 'a'"),
        (when("reward > 0"), "reads 'reward', which is not known"),
        (when("aki > 0"), "reads 'aki', which is not known"),
        (when("lead(mean_bp) OVER (ORDER BY time) < 65"), "LEAD.* later row"),
        (when("lag(mean_bp, -1) OVER (ORDER BY time) < 65"), "later row"),
        (when("lag(mean_bp) OVER (ORDER BY time DESC) < 65"), "later row"),
        (when("min(mean_bp) OVER (PARTITION BY episode) < 65"), "later row"),
        (when("min(mean_bp) OVER (ORDER BY mean_bp) < 65"), "later row"),
        (when("min(mean_bp) OVER (ORDER BY time ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) < 65"), "later row"),
        (when("fill(mean_bp) OVER (ORDER BY time) < 65"), "later row"),
        (when("lag(action) OVER (ORDER BY time) = 'onn'"), "never holds"),
        (when("coalesce(previous_action, 'new') IN ('new', 'of')"), "'of', which it never holds"),
        (when("ntile(2) OVER (ORDER BY time) = 1"), "later row"),
        (when("mean_bp < avg(mean_bp)"), "later rows"),
        (when("bool_or(action = 'on') OVER (ORDER BY time)"), "before it is decided"),
        (when("nonsense(mean_bp)"), "nonsense"),
        ({"dose": "1"}, "unknown treatment 'dose'"),
        (lambda rows: np.where(rows.reward > 0, "on", "off"), "reads 'reward'"),
        (lambda rows: np.where(rows["Mean BP"].shift(-1) < 65, "on", "off"), "later row"),
        (lambda rows: rows["lactate"], "KeyError: 'lactate'"),
        (lambda rows: ["on"], "one answer for each"),
    ],
)
def test_a_mistake_is_named(small, written, message):
    with pytest.raises(titra.SettingError, match=f"Protocol 'p' .*{message}"):
        target(small, written)


@pytest.mark.parametrize("reading", ["(SELECT content FROM read_text('{}'))", "read_text('{}')", "'{}'.content"])
def test_sql_reads_no_file(small, tmp_path, reading):
    (file := tmp_path / "own.txt").write_text("on")
    with pytest.raises(titra.SettingError):
        target(small, reading.format(file))


def test_the_database_itself_is_closed_to_files(tmp_path):
    from titra.protocols.expressions import _database

    (file := tmp_path / "own.csv").write_text("a\n1\n")
    for query in f"FROM read_csv('{file}')", "SET enable_external_access = true":
        with pytest.raises(Exception, match=r"disabled|locked"), _database().cursor() as cursor:
            cursor.execute(query).fetchall()


@pytest.mark.parametrize(
    "written",
    [
        "diabetes = 'yes' AND stage >= 3 AND creatinine <= 1.2 AND NOT action",
        lambda rows: (rows.diabetes == "yes") & (rows.stage == 3) & (rows.creatinine <= 1.2) & ~rows.action,
    ],
)
def test_columns_read_as_they_were_written(written):
    columns = {"diabetes": ["yes", "no", "yes"], "stage": [3, 3, 2], "creatinine": np.float32([1.2, 1.2, 0.7])}
    frame = pd.DataFrame({"episode": range(3), **columns, "action": ["False", "True", "False"], "reward": 0})
    data = titra.read(frame, categories="stage", ends="outcome")
    assert target(data, written).probabilities[:, 1].tolist() == [1, 0, 0]


def test_thresholds_make_a_family_whether_listed_or_written_out():
    short = listed({"below": {"action": when("mean_bp < {cut} AND age > 18"), "cut": [70, 60, 65]}})
    long = {f"below {it}": when(f"mean_bp < {it} AND age > 18") for it in (70, 60, 65)}
    family = {"varies": "mean_bp < x", "values": [60, 65, 70], "protocols": ["below 60", "below 65", "below 70"]}
    assert families(short) == families(long) == [family]
    assert not families({"a": 0, "b": 1, "c": 2})

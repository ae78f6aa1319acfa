"""Whatever a table holds, reading gives a result or a TitraError. And whatever a label holds, it stays text."""

import csv
import datetime
import io
import json
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import titra
from tables import sign_task, steps
from titra.data.audit import describe
from titra.data.encoding import Encoder
from titra.data.files import write_table
from titra.epilepsy.signals.events import read_events
from titra.epilepsy.signals.recordings import open_recording
from titra.gait.walks.records import Reader
from titra.icu.items import Items

pytestmark = pytest.mark.filterwarnings("ignore::titra.DataWarning", "ignore::DeprecationWarning")

ODD = [
    *[
        "",
        " ",
        "NA",
        "nan",
        "inf",
        "-inf",
        "1e999",
        "1e-999",
        "0x1",
        "-0",
        "1,5",
        "1,250",
        "1.250,5",
        "1 000",
        "\u0663",
    ],
    *[
        "\u00b2",
        "9" * 30,
        "TRUE",
        "-",
        "=1",
        "'",
        '"',
        "\n",
        "\0",
        "a",
        "A",
        "a b",
        "\ufeff",
        "Unnamed: 0",
        "allowed_a",
    ],
    *[
        "time",
        "2024-02-30",
        "01/02/2024",
        "0001-01-01",
        "9999-12-31 23:59",
        "2024-01-01T00:00+25:00",
        "12:30",
        "(",
        "_",
    ],
]
CELLS = st.sampled_from(ODD) | st.text(max_size=4)
DECISIONS = steps([2, 2]).round(2).assign(patient="p", propensity=0.5, allowed_b=1, ward=list("uvuv"))


def decisions(source):
    data = titra.read(source)
    json.dumps(describe(data))
    assert Encoder.fit(data).encode_all(data).shape[0] == len(data)


def signal(path):
    recording = open_recording(path, sampling_rate=100, channel=2)
    for _ in zip(range(5), recording.stretches[0].chunks(), strict=False):
        pass


READERS = {
    "decisions": (decisions, DECISIONS.to_csv(index=False)),
    "strides": (Reader().strides, "time,left,right\n1.1,1.1,1.2\n2.3,1.2,1.1\n3.3,1.0,1.1\n4.4,1.1,1.0"),
    "signal": (signal, "time,LFP\n0,1.5\n0.01,-2\n0.02,0.5\n0.03,1"),
    "events": (
        lambda path: read_events(path, [], path, {}),
        "onset,duration,trial_type,frequency\n0,9,stim,0.5\n20,5,seizure,n/a",
    ),
    "items": (Items.of, "quantity,itemid,low,high,text\nlactate,1 2,0,30,a\nsodium,3,,200,"),
}


@pytest.mark.parametrize("kind", READERS)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9), CELLS), max_size=3), st.sampled_from(",;\t"))
def test_any_cells(tmp_path_factory, kind, edits, mark):
    """An edit in row 5 fills its column."""
    read, text = READERS[kind]
    rows = list(csv.reader(text.splitlines()))
    for at, column, cell in edits:
        for row in rows[1:] if at == 5 else [rows[at % len(rows)]]:
            row[column % len(row)] = cell
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=mark).writerows(rows)
    with suppress(titra.TitraError):
        read(path)


COLUMNS = [
    [None] * 4,
    [[1], [2], {}, (3,)],
    [b"a", b"\xff", b"", b"b"],
    [1j, 2, 3, 4],
    [1, "a", 2.5, None],
    [True, False, None, True],
    [2**70, 1, 2, 3],
    ["\ud800", "a", "b", "c"],
    [Decimal("0.5"), Decimal(1), Decimal(0), Decimal("NaN")],
    [datetime.date(2024, 1, day) for day in range(1, 5)],
    [datetime.time(hour) for hour in range(4)],
    np.array([0, 1, 0, 1], np.float16),
    np.array([0, 1, 0, 1], bool),
    pd.array([0, 1, None, 1], "Int8"),
    pd.array([0, 1, 0, 1], "int64[pyarrow]"),
    pd.array([True, None, False, True], "boolean"),
    pd.array(["a", None, "b", "a"], "string[python]"),
    pd.arrays.SparseArray([0, 1, 0, 1]),
    pd.Categorical([0, 1, 0, 1], [0, 1, 2]),
    pd.Categorical([None] * 4),
    pd.cut([1, 2, 3, 4], 2),
    pd.to_timedelta([0, 1, 2, None], "h"),
    pd.period_range("2024-01", periods=4, freq="M"),
    pd.date_range("2024-01-01", periods=4, tz="Europe/Paris"),
]


@pytest.mark.parametrize("name", ["episode", "time", "action", "reward", "x"])
def test_any_type_of_column_in_a_frame(name):
    for column in COLUMNS:
        with suppress(titra.TitraError):
            decisions(DECISIONS.assign(**{name: pd.Series(column, dtype=object if type(column) is list else None)}))


@pytest.fixture(scope="module")
def containers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    DECISIONS.to_parquet(folder / "t.parquet")
    DECISIONS.to_excel(folder / "t.xlsx")
    DECISIONS.to_csv(folder / "t.zip", compression={"method": "zip", "archive_name": "t"})
    DECISIONS.to_csv(folder / "t.csv.gz")
    DECISIONS.to_csv(folder / "t.csv", encoding="utf-16")
    return {path: path.read_bytes() for path in sorted(folder.iterdir())}


@given(st.integers(0, 4), st.integers(0, 9_999), st.binary(min_size=1, max_size=3), st.booleans())
def test_any_damage_to_a_container(containers, which, place, junk, cut):
    path, content = list(containers.items())[which]
    at = place % len(content)
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    with suppress(titra.TitraError):
        decisions(path)


TEXTS = ["=1+1", "<b>$x$</b>", 'it\'s "so", or; so', "@a\nb", "-2 mg", "+a"]


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_advice_keeps_any_text_and_is_read_back(tmp_path, ending):
    frame, rng = sign_task(120), np.random.default_rng(0)
    frame = frame.assign(
        episode=[f"{TEXTS[number % 6]}{number}" for number in frame.episode],
        action=rng.choice(TEXTS, len(frame)),
        **{TEXTS[0]: rng.choice(TEXTS, len(frame))},
    )
    train, test = frame[:180], frame[180:]
    titra.Cloning(trees=5).fit(titra.read(train)).save(tmp_path / "policy")
    policy, advice = titra.load(tmp_path / "policy"), tmp_path / f"advice{ending}"
    write_table(policy.recommend(train), advice)
    write_table(policy.recommend(test), advice)
    if ending == ".csv":
        cells = [cell for row in csv.reader(io.StringIO(advice.read_text("utf-8"))) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    direct, stored = (titra.evaluate(it, titra.read(test)) for it in (policy, advice))
    assert stored.value == pytest.approx(direct.value)
    assert set(policy.actions) == set(TEXTS)


def test_mimic_in_a_folder_of_any_name(tmp_path):
    odd = tmp_path / "it's $path [1] {a,b}; --%s=é"
    for folder in (odd, tmp_path / "plain"):
        titra.icu.simulate(folder, 4)
    (odd / "items.csv").write_text("quantity,itemid,text\nextubation,1,'; DROP TABLE stays; --\\$x\n")
    found = titra.icu.extract(odd, titra.icu.Design(step=240, items=odd / "items.csv"))
    pd.testing.assert_frame_equal(found.table, titra.icu.extract(tmp_path / "plain", titra.icu.Design(step=240)).table)


AMOUNTS = st.tuples(
    st.sampled_from(["", "(", "<", "$", "\u2212", "-", "."]),
    st.sampled_from(["", "0", "7", "1.5", "1,5", "1,250", "1.2.3", "1e400"]),
    st.sampled_from(["", "%", " mg", "/L", ")", "A", "-9", " é"]),
).map("".join)


@given(st.lists(AMOUNTS, min_size=1, max_size=3), st.booleans())
def test_any_amounts_give_a_column_or_name_a_cell(cells, alike):
    frame = sign_task(2).assign(x=np.resize(cells[:1] if alike else cells, 6))
    try:
        column = titra.read(frame).state.x
    except titra.TableError as error:
        assert "column 'x', row" in str(error)
    else:
        assert column[frame.x.str.contains(r"\d")].notna().all()

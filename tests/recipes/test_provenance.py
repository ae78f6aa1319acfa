"""What travels with a built table, and the commands that use it."""

import json
from pathlib import Path

import pandas as pd
import pytest
from test_sources import WARD

import titra
from own import built, ward
from titra.icu.extraction import extract_each

DOSES = WARD.replace('action = "any(insulin)"', 'dose = "sum(insulin)"\nchecked = "any(glucose)"')
FURTHER = '[further_outcomes]\nhigh = "coalesce(max(glucose) > 250, false)"\n'


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    return built(folder, DOSES + FURTHER, ward(folder / "ward", 60))


def test_every_form_of_the_table_knows_its_roles(table, tmp_path):
    table.save(tmp_path / "t.csv")
    table.save(tmp_path / "t.parquet")
    shuffled = pd.read_parquet(tmp_path / "t.parquet").sample(frac=1, random_state=0)
    forms = [titra.read(it) for it in (table, table.table, tmp_path / "t.csv", tmp_path / "t.parquet", shuffled)]
    assert len({it.digest for it in forms}) == 1
    for data in forms:
        assert (list(data.state), list(data.outcomes), data.provenance.changes) == (["age", "glucose"], ["high"], None)
        assert [(it.name, it.edges is not None) for it in data.regimen.parts] == [("dose", True), ("checked", False)]
        assert (data.events.event, data.events.competing, data.events.horizon) == ("death", "discharge", 2)


def test_an_option_wins_and_what_follows_the_decision_never_becomes_state(table):
    assert titra.read(table, horizon=1).events.horizon == 1
    data = titra.read(table, action="checked", reward="high", ends="outcome")
    assert (list(data.state), data.events, data.outcomes) == (["age", "glucose"], None, {})
    assert titra.read(table, ignore=["high", "checked"]).roles["action"] == "dose"
    with pytest.raises(titra.SettingError, match="'dose', which is a treatment or an outcome"):
        titra.read(table, action="checked", state=["dose"])


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
@pytest.mark.parametrize(
    ("edit", "change"),
    [
        (lambda it: it[it.age > 50], "rows, not"),
        (lambda it: it.assign(glucose=it.groupby("episode").glucose.shift(-1)), "'glucose' changed"),
        (lambda it: it.drop(columns="high").assign(old=it.age > 70), "'high' went; 'old' came"),
    ],
)
def test_an_edited_table_keeps_its_roles_says_so_and_is_not_replaced(table, tmp_path, ending, edit, change):
    table.save(path := tmp_path / f"t{ending}")
    table.save(path)
    if ending == ".csv":
        edit(pd.read_csv(path)).to_csv(path, index=False)
    else:
        edit(pd.read_parquet(path)).to_parquet(path, index=False)
    data = titra.read(path)
    assert data.events.event == "death"
    assert any(it.level == "warning" and change in it.message for it in data.findings)
    with pytest.raises(titra.SettingError, match="not an output of titra"):
        table.save(path)


def test_a_damaged_or_later_record_is_named(table, tmp_path):
    table.save(tmp_path / "t.csv")
    record = tmp_path / "t.csv.titra.json"
    for text, message in (
        (record.read_text().replace('"titra_table": 1', '"titra_table": 2'), "later"),
        ("{", "damaged"),
    ):
        record.write_text(text)
        with pytest.raises(titra.TableError, match=rf"t\.csv\.titra\.json.*{message}"):
            titra.read(tmp_path / "t.csv")


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_a_stored_table_keeps_its_roles(ending):
    data = titra.read(Path(__file__).parents[1] / "stored" / f"table-format-1{ending}")
    assert (data.roles["action"], data.events.horizon, data.provenance.changes) == ("dose, checked", 2, None)


def test_from_a_users_files_to_a_report_with_no_option(run):
    ward(Path("ward"), 60)
    Path("r.toml").write_text(WARD + "# <b>ours</b>\n")
    Path("p.toml").write_text('[protocols]\ntight = "CASE WHEN glucose > 250 THEN 1 ELSE action END"')
    code, printed = run("build r.toml ward --out ward/t.csv")
    assert (code, "decisions in 60 stays" in printed) == (0, True)
    assert run("build r.toml ward --out ward/t.csv")[0] == run("compare ward/t.csv --protocols p.toml --out c")[0] == 0
    page, results = Path("c/report.html").read_text(), json.loads(Path("c/results.json").read_text())
    assert ("With an end after the start" in page, "# &lt;b&gt;ours" in page) == (True, True)
    assert results["data"]["built"]["flow"][-1]["left"] == 60
    assert run("build r.toml ward --out ward/events.csv")[0] == 2
    assert "titra concepts" not in run("concepts")[1] and "potassium_dose" in run("recipe potassium")[1]


def test_the_ventilation_recipe_is_the_icu_extraction_at_every_step(tmp_path):
    titra.icu.simulate(tmp_path, 12)
    fine, coarse = extract_each(tmp_path, [titra.icu.Design(step=it) for it in (10, 240)])
    pd.testing.assert_frame_equal(coarse.table, titra.icu.extract(tmp_path, coarse.design).table)
    plain = titra.build("ventilation", tmp_path)
    pd.testing.assert_frame_equal(plain.table, fine.table.astype({"action": "str"}), check_dtype=False, atol=1e-5)
    assert titra.read(plain).default_discount == titra.read(fine).default_discount == fine.design.step_discount

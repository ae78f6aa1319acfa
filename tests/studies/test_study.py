import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import titra
from tables import sign_task
from titra.synthetic import FiniteProcess, following

HOSTILE = '<script>alert("$x$ & $\\y$")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    frame = sign_task(400).assign(patient=lambda it: "MRN-" + it.episode.astype(str))
    frame["ward"] = np.where(frame.episode < 2, "burns", "icu")
    frame = frame.rename(columns={"x": HOSTILE}).replace({"action": {"b": "<b>$5$"}})
    path = tmp_path_factory.mktemp("study")
    titra.run_study(titra.read(frame), subgroups=["ward", HOSTILE]).save(path)
    return path


def test_results_hold_the_documented_fields(folder):
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    assert sorted(path.name for path in folder.iterdir()) == ["policy.titra", "report.html", "results.json"]
    assert results["verdict"] == "better"
    for key, truth in {"value": 2.97, "usual_care": 1.485, "gain": 1.485}.items():
        assert results[key]["low"] < results[key]["estimate"] < results[key]["high"]
        assert results[key]["estimate"] == pytest.approx(truth, abs=0.25)
    assert results["gain"]["estimate"] == pytest.approx(
        results["value"]["estimate"] - results["usual_care"]["estimate"]
    )
    assert (results["study"]["training_patients"], results["diagnostics"]["patients"]) == (400, 400)
    assert results["diagnostics"]["drivers"][0]["column"] == HOSTILE


def test_the_report_stands_alone_and_keeps_text_as_text(folder):
    page = Page(folder / "report.html")
    assert page.tags.count("svg") >= 4
    assert "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert HOSTILE in page.text
    assert "Always <b>$5$" in page.text
    assert re.search(
        r"better than the recorded mix.*Eight questions.*candidates.*Subgroups.*audit.*short rule.*SHA",
        page.text,
        re.DOTALL,
    )


def test_the_folder_names_no_patient_and_no_rare_level(folder):
    assert not any(word in path.read_bytes() for path in folder.iterdir() for word in (b"MRN-", b"burns"))


def test_a_seed_fixes_the_result_at_any_thread_count():
    data = titra.read(sign_task(300))
    one, two, other = (titra.run_study(data, seed=seed, jobs=jobs) for seed, jobs in ((0, 1), (0, 2), (1, 2)))
    assert one.to_dict() == two.to_dict()
    assert one.value != other.value


@pytest.mark.parametrize("episodes", [2, 5, 40])
def test_a_tiny_table_reaches_a_report(tmp_path, episodes):
    result = titra.run_study(titra.read(sign_task(episodes, length=1).assign(action="a")))
    result.save(tmp_path)
    assert result.verdict == ("unclear" if episodes == 40 else "unsupported")
    assert result.summary in Page(tmp_path / "report.html").text


def test_a_failed_save_leaves_the_earlier_files_whole(folder, monkeypatch):
    before, write = {path: path.read_bytes() for path in folder.iterdir()}, Path.write_bytes

    def full_disk(path, content):
        write(path, content[:10])
        if content.startswith(b"{"):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(titra.TitraError, match="No space left"):
        titra.run_study(titra.read(sign_task(40))).save(folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.slow
def test_the_real_icu_table_is_not_called_better(real_data):
    result = titra.run_study(titra.read(table := real_data("eicu-vasopressors/trajectories.csv.gz")))
    assert result.verdict == "unsupported"
    assert result.diagnostics.hidden_drivers
    assert result.policy.recommend(table).defer.all()
    assert result.usual_care.low < 0.927 < result.usual_care.high


@pytest.mark.slow
def test_icu_sepsis_survival_rises_and_is_estimated_truly(real_data):
    process = FiniteProcess.icu_sepsis(real_data("icu-sepsis/dynamics.npz"))
    result = titra.run_study(titra.read(process.log(20_000, 0).drop(columns="propensity")), assume="markov")
    truth = process.value(following(result.policy.recommend, range(25))(process.states()), 1)
    assert process.value(process.usual_care, 1) == pytest.approx(0.7818, abs=1e-4)
    assert truth >= 0.82
    assert result.verdict == "better"
    assert result.value.low <= truth <= result.value.high < result.value.low + 0.05

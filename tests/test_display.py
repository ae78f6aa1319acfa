import html

import titra
from tables import sign_task
from titra.epilepsy import Result
from titra.icu import Study

NASTY = '<img src=x onerror="alert(1)">'


def test_users_text_stays_text():
    data = titra.read(sign_task(30).replace({"action": {"a": NASTY}}).assign(**{NASTY: 1}))
    for shown in (data, titra.Cloning(trees=2).fit(data)):
        assert "<img" not in shown._repr_html_()
        assert shown._repr_html_().count(html.escape(NASTY)) >= 2


def test_a_result_shows_its_verdict_and_what_it_was_compared_with():
    usual = titra.Interval(0.5, 0.4, 0.6)
    given = {
        "verdict": "unsupported",
        "reason": NASTY,
        "value": None,
        "usual_care": usual,
        "gain": None,
        "policy": None,
    }
    stays = Study(**given, flow=(), evaluation=None, details={"design": {"protocol": "default"}})._repr_html_()
    assert all(text in stays for text in ("unsupported", "no estimate", "0.50 (0.40 to 0.60)", html.escape(NASTY)))
    assert "Best fixed rate" in Result(**given, summary="", details={})._repr_html_()

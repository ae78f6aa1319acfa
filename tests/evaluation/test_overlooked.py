import numpy as np
import pandas as pd
import pytest

import titra
from tables import probabilities, steps
from titra.evaluation.evaluate import scorer_for
from titra.evaluation.method import Method
from titra.evaluation.nuisance.overlooked import Screen


def with_labs(episodes, length, labs):
    frame = steps([length] * episodes).drop(columns="x")
    return frame.join(pd.DataFrame(np.random.default_rng(1).normal(size=(len(frame), labs))).add_prefix("lab"))


def confounded_by(frame, severity):
    """The drug does nothing, and the sick get more of it."""
    rng = np.random.default_rng(2)
    treated = rng.random(len(frame)) < 0.15 + 0.7 / (1 + np.exp(-2 * severity))
    return frame.assign(action=np.where(treated, "b", "a"), reward=rng.normal(size=len(frame)) - severity)


def terms(frame):
    data = titra.read(frame)
    state = data.state.to_numpy(np.float32)
    screen = Screen.of(data, [state], data.reward)
    return screen.products(state), screen.lags(state, list(range(state.shape[1])))


def test_a_product_and_a_distant_reading_are_found_and_nothing_else():
    frame = with_labs(400, 12, 6)
    product, week_ago = frame.lab1 * frame.lab4, frame.groupby("episode").lab2.shift(7, fill_value=0)
    products, lags = terms(confounded_by(frame, product + week_ago))
    assert (products.shape[1], lags.shape[1]) == (1, 1)
    assert min(np.corrcoef(products[:, 0], product)[0, 1], np.corrcoef(lags[:, 0], week_ago)[0, 1]) > 0.99


def test_a_table_without_such_terms_gets_none():
    frame = with_labs(400, 12, 6)
    assert [it.shape[1] for it in terms(confounded_by(frame, frame.lab0 - frame.lab3))] == [0, 0]


@pytest.mark.parametrize("kind", ["product", "week ago"])
def test_such_a_confounder_makes_no_gain(kind):
    frame = with_labs(2_000, 1, 12) if kind == "product" else with_labs(600, 9, 1)
    severity = frame.lab3 * frame.lab8 if kind == "product" else frame.groupby("episode").lab0.shift(7, fill_value=0)
    frame = confounded_by(frame, severity)
    gain = scorer_for(probabilities(frame, a=0.8, b=0.2), titra.read(frame), 1, Method()).result.gain
    assert gain.low < 0 < gain.high

"""DataFrames as they come. The encoder is the same for every method, so the quickest one serves."""

import datetime
import decimal
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jelm
from jelm.tabular.cells import Outcomes, Schema
from jelm.tabular.encoder import Encoder
from jelm.training.encoding import _warn_if_misread


def encode(frame, y=None, then=None):
    y = np.zeros(len(frame)) if y is None else (y - y.mean()) / y.std()
    schema, rng = Schema.infer(frame), np.random.default_rng(0)
    cells = schema.read(frame)
    for place, text in zip(schema.textual, cells.texts, strict=True):
        _warn_if_misread(frame.iloc[:, place], schema.names[place], text)
    encoder, staged = Encoder.fit(
        schema, cells, Outcomes(y[:, None], np.ones(len(y))), rng, True, False
    )
    return encoder, encoder.encode(staged if then is None else encoder.stage(then))


def shop(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "town": pd.Categorical(rng.integers(60, size=rows)),
            "member": rng.random(rows) < 0.5,
            "day": np.datetime64("2020-01-01") + rng.integers(1500, size=rows),
        }
    )
    gap = rng.random(rows) < 0.1
    y = frame["size"].mask(gap, 2) + (frame.colour == "red") + frame.member
    y += np.sin(frame.town.astype(int) ** 2) + np.cos(frame.day.dt.day_of_year * 2 * np.pi / 365)
    return frame.assign(size=frame["size"].mask(gap)), y.to_numpy(float)


@pytest.fixture(scope="module")
def model():
    return jelm.OPELMRegressor(num_neurons=20).fit(*shop(1000, 0))


def test_every_kind_of_column_is_learnt(model):
    assert model.score(*shop(500, 1)) > 0.93
    assert model.feature_importances_.min() > 0.03
    assert [column.kind for column in model.columns_] == [
        "number",
        "text",
        "text",
        "boolean",
        "date",
    ]
    treatments = [column.treatment for column in model.columns_]
    for said, words in zip(
        ["missing", "one-hot", "target", "standard", "year"], treatments, strict=True
    ):
        assert said in words


@pytest.mark.filterwarnings("ignore:column .* rows, against")
def test_new_levels_and_gaps_give_middling_predictions(model):
    frame, y = shop(100, 1)
    unseen = model.predict(frame.assign(colour="mauve", town=999))
    assert np.corrcoef(unseen, y)[0, 1] > 0.7
    empty = model.predict(frame.assign(**dict.fromkeys(frame, np.nan)))
    assert np.all((y.min() < empty) & (empty < y.max()))


def test_other_spellings_of_the_same_values_agree(model):
    frame, _ = shop(100, 1)
    respelled = frame.assign(
        size=frame["size"].astype("Float64"),
        colour=frame.colour.astype("category"),
        town=frame.town.astype(float),
        member=frame.member.astype(str),
        day=frame.day.dt.strftime("%Y-%m-%d"),
    )
    zoned = frame.assign(day=frame.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for other in (respelled, zoned, frame.astype(object), frame.assign(day=frame.day.dt.date)):
        np.testing.assert_array_equal(model.predict(other), model.predict(frame))


def test_columns_are_checked_by_name(model):
    frame, _ = shop(5, 1)
    with pytest.raises(ValueError, match=r"missing:\n- colour"):
        model.predict(frame.drop(columns="colour"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.warns(UserWarning, match="taken by position"):
        np.testing.assert_array_equal(model.predict(frame.to_numpy()), model.predict(frame))


def test_numbered_columns_are_checked_too(wave):
    x, y = wave()
    model = jelm.ELMRegressor(num_neurons=40).fit(pd.DataFrame(x), y)
    with pytest.raises(ValueError, match="in the order '0', '1'"):
        model.predict(pd.DataFrame(x).iloc[:, ::-1])


@pytest.mark.parametrize(
    ("column", "value"), [("size", "big"), ("day", "3/4/2021"), ("day", 17), ("member", "maybe")]
)
def test_a_value_of_another_kind_is_named(model, column, value):
    with pytest.raises(ValueError, match=f"column '{column}' held .* row 0 has .*{value}"):
        model.predict(shop(5, 1)[0].assign(**{column: value}))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.array([1, 2, None, 3], "Int64"), "number"),
        ([decimal.Decimal(1), decimal.Decimal(2), None, decimal.Decimal(3)], "number"),
        (pd.to_timedelta([1, 2, None, 3], "h"), "number"),
        ([datetime.time(1), datetime.time(2), None, datetime.time(3)], "number"),
        (pd.PeriodIndex(["2020-01-01", "2020-01-02", None, "2020-01-03"], freq="D"), "date"),
        ([datetime.date(1500, 1, d) if d else None for d in (1, 2, 0, 3)], "date"),
    ],
)
def test_rarer_types_keep_their_order_and_their_gaps(values, kind):
    encoder, x = encode(pd.DataFrame({"a": values}))
    assert encoder.schema.kinds == (kind,)
    np.testing.assert_allclose(x[:, 0], np.sqrt(2) * np.array([-1, 0, 0, 1]), atol=1e-9)
    assert x[:, 1].argmax() == 2


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%Y%m%dT%H%M%S"]
)
def test_iso_text_is_read_as_dates(spelling):
    frame, y = shop(300, 0)
    spelled = frame.assign(day=frame.day.dt.strftime(spelling))
    np.testing.assert_array_equal(encode(spelled, y)[1], encode(frame, y)[1])
    assert encode(spelled.astype({"day": "category"}))[0].schema.kinds[-1] == "text"


def test_a_stray_word_among_dates_warns():
    days = pd.date_range("2020", periods=50).strftime("%Y-%m-%d")
    with pytest.warns(UserWarning, match="'day' looks like dates but holds text, such as 'soon'"):
        encode(pd.DataFrame({"day": [*days, "soon"]}))


@pytest.mark.filterwarnings("error")
def test_an_unused_column_may_hold_anything_later(wave):
    x, y = wave()
    frame = pd.DataFrame(x).assign(notes=np.nan)
    model = jelm.ELMRegressor(num_neurons=40).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame.assign(notes="new")), model.predict(frame))


def test_polars_needs_no_pyarrow(model, monkeypatch):
    frame, _ = shop(100, 1)
    expected = model.predict(frame)
    polars = pl.DataFrame({name: column.tolist() for name, column in frame.items()})
    polars = polars.with_columns(pl.col("colour").cast(pl.Categorical), pl.col("day").dt.date())
    monkeypatch.setattr(pl.DataFrame, "to_pandas", None)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    np.testing.assert_array_equal(model.predict(polars), expected)


@pytest.mark.filterwarnings("error")
def test_feature_names_can_be_set_as_shap_does(wave):
    x, y = wave()
    model = jelm.ELMRegressor(num_neurons=40).fit(pd.DataFrame(x, columns=list("abcd")), y)
    model.feature_names_in_ = None
    expected = model.predict(x)
    assert not hasattr(model, "feature_names_in_")
    model.feature_names_in_ = list("wxyz")
    np.testing.assert_array_equal(model.predict(pd.DataFrame(x, columns=list("wxyz"))), expected)


def test_only_the_cycles_that_matter_become_inputs():
    hours = np.random.default_rng(0).integers(30_000, size=500)
    frame = pd.DataFrame({"at": np.datetime64("2020-01-01T00") + hours})
    assert encode(frame, 1.0 * (hours % 24 < 6))[0].cycles[0].cycles == ("day",)
    assert encode(frame, np.random.default_rng(1).normal(size=500))[1].shape == (500, 1)


def test_many_levels_can_tell_many_classes_apart():
    level = np.arange(400) % 20
    frame = pd.DataFrame({"level": pd.Categorical(level)})
    assert jelm.ELMClassifier(num_neurons=40).fit(frame, level).score(frame, level) == 1


def test_a_list_of_rows_keeps_its_numbers():
    model = jelm.ELMRegressor(num_neurons=40).fit([[1.5, "a"], [2.5, "b"], [4, "c"]], [1, 2, 3])
    assert [column.kind for column in model.columns_] == ["number", "text"]


def test_a_stray_word_among_numbers_warns():
    with pytest.warns(UserWarning, match="'price' looks numeric but holds text, such as 'n/a'"):
        encode(pd.DataFrame({"price": [*np.linspace(0, 1, 50), "n/a"]}))


def test_thousands_of_levels_stay_narrow_and_leak_nothing():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    frame = pd.DataFrame({"id": np.arange(len(y)), "code": rng.integers(4000, size=len(y))})
    _, x = encode(frame.astype("category"), y)
    assert x.shape[1] <= 18
    varied = x[:, x.std(axis=0) > 0]
    assert np.abs(np.corrcoef(varied.T, y)[-1, :-1]).max() < 0.04


@pytest.mark.parametrize("wild", [1e3, -1e9, 1e308])
def test_a_wild_value_leaves_the_others_their_spread(wild):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=500), rng.random(500) < 0.5, rng.random(500) < 0.02])
    x[0] = wild
    encoder, encoded = encode(x)
    assert encoded[1:].std(axis=0).min() > 0.9
    assert all("1 wild value clipped" in column.treatment for column in encoder.describe())


def test_skewed_and_sparse_columns_keep_their_order():
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(sigma=1.5, size=2000)
    x = np.column_stack([skewed, skewed * (rng.random(2000) < 0.03)])
    for raw, encoded in zip(x.T, encode(x)[1].T, strict=True):
        assert len(np.unique(encoded)) >= len(np.unique(raw)) - 1
        assert np.all(np.diff(encoded[np.argsort(raw)]) >= 0)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data())
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_finite_numbers_encode_to_finite_inputs(data):
    cells = st.floats(allow_infinity=False, width=64)
    train, test = (data.draw(arrays(float, (rows, 2), elements=cells)) for rows in (8, 3))
    encoder, x = encode(train, then=test)
    assert np.abs(x).max() < 100
    assert np.all(encoder.numbers.excess(test) <= 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("first", "last"), [(2005, 2011), (2005, 2015), (1990, 2020)])
def test_seasons_are_labels(first, last):
    seasons = [f"{year}-{(year + 1) % 100:02}" for year in range(first, last + 1)]
    assert encode(pd.DataFrame({"season": seasons}))[0].schema.kinds == ("text",)
    assert Schema.infer(pd.DataFrame({"month": ["2005-06", "2005-07"]})).kinds == ("date",)

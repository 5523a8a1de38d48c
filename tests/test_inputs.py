"""Every form of input, and the form of its result."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from samples import assert_same, long_table, make_series, quick
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from seqpress import SeqpressError, load

SERIES = make_series()
LENGTHS = np.arange(40) + 11
RAGGED = [row[:n] for row, n in zip(SERIES, LENGTHS, strict=True)]


def test_a_long_table_gives_a_frame_sorted_by_id(model, events):
    vectors = model.transform(events.reverse())
    assert vectors.columns == ["user", *model.get_feature_names_out()]
    assert vectors["user"].to_list() == list(range(40))
    assert set(vectors.dtypes[1:]) == {pl.Float32}


def test_every_kind_of_table(model, events, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    events.write_csv(tmp_path / "events [1].csv")
    for i, part in enumerate(events.iter_slices(200)):
        part.write_parquet(tmp_path / "parts" / f"{i}.parquet")
    expected = model.transform(events)
    for data in (
        events.lazy(),
        events.to_arrow(),
        events.to_dict(),
        events.select(*reversed(events.columns), extra=1),
        events.cast({"item": pl.Categorical, "amount": pl.Decimal(10, 2)}),
        tmp_path / "events [1].csv",
        tmp_path / "parts",
        str(tmp_path / "parts" / "*.parquet"),
        sorted((tmp_path / "parts").glob("*.parquet")),
    ):
        assert_same(model.transform(data), expected)
    assert_same(quick("user", "at").fit_transform(tmp_path / "events [1].csv"), expected)


def test_pandas_gives_pandas(model, events):
    for frame in (events.to_pandas(), events.to_pandas().set_index("user")):
        vectors = model.transform(frame)
        assert_same(pl.from_pandas(vectors), model.transform(events))
        for result in (
            model.inverse_transform(vectors),
            model.reconstruct(frame),
            model.anomaly_score(frame),
        ):
            assert isinstance(result, pd.DataFrame)


def test_one_item_per_entity():
    model = quick().fit(RAGGED)
    expected = model.transform(RAGGED)
    assert (expected.shape, expected.dtype) == ((40, 32), np.float32)
    padding = np.arange(50) >= LENGTHS[:, None]
    for data in (
        [row.tolist() for row in RAGGED],
        [row[:, None] for row in RAGGED],
        pd.Series(RAGGED),
        pl.Series(RAGGED),
        pl.DataFrame({"value": RAGGED}),
        np.where(padding, np.nan, SERIES),
    ):
        assert_same(model.transform(data), expected)
    assert_same(model.transform(np.where(padding, 99, SERIES), lengths=LENGTHS), expected)
    assert_same(model.transform(RAGGED[::-1]), expected[::-1])


def test_channels():
    cube = np.stack([SERIES, SERIES**2, -SERIES], 2)
    model = quick().fit(cube)
    assert_same(model.transform([cube[3]]), model.transform(cube)[3:4])
    assert model.inverse_transform(model.transform(cube)).shape == cube.shape
    with pytest.raises(SeqpressError, match=r"3 channels.*one multichannel series is \[array\]"):
        model.transform(cube[3])


def test_masks_and_mixed_types_keep_their_meaning(model, events):
    series = quick().fit(SERIES)
    assert_same(
        series.transform(np.ma.masked_less(SERIES, 0)),
        series.transform(np.where(SERIES < 0, np.nan, SERIES)),
    )
    described = quick().fit([[("tea", 1.5), ("jam", 2.0)], [("tea", 3.0)]]).describe()
    assert "value_0  category" in described
    assert "value_1  number" in described
    frame = events.to_pandas()
    frame["at"] = frame["at"].dt.tz_localize("UTC").dt.tz_convert("+05:30")
    frame["item"] = frame["item"].astype(object).replace("tea", 7)
    assert_same(
        pl.from_pandas(model.transform(frame)),
        model.transform(events.with_columns(pl.col("item").replace("tea", "7"))),
    )


def test_token_lists_and_empty_items():
    tokens = [["a", "b", "c"][: i % 4] * (1 + i % 3) for i in range(30)]
    model = quick().fit(tokens)
    vectors = model.transform(tokens)
    assert len(vectors) == 30
    assert_same(model.transform([[]]), vectors[:1])
    assert [len(item) for item in model.reconstruct(tokens)] == [len(item) for item in tokens]
    assert model.anomaly_score(tokens).shape == (30,)
    assert model.transform([]).shape == (0, 32)


def test_a_frame_of_list_columns(model, events):
    lists = events.group_by("user").agg(pl.all()).sort("user")
    assert_same(model.transform(lists), model.transform(events))
    nobody = lists.head(1).with_columns(pl.exclude("user").list.head(0), user=pl.lit(77, pl.Int64))
    lists = pl.concat([lists, nobody])
    assert model.transform(lists)["user"][-1] == 77

    keyless = quick(time="at").fit(lists.drop("user"))
    vectors = keyless.transform(lists.drop("user"), as_of="2024-01-05")
    assert vectors.shape == (41, 32)
    decoded = keyless.inverse_transform(vectors)
    assert (decoded.columns, len(decoded)) == (["gap", "item", "member", "amount"], 41)
    with pytest.raises(SeqpressError, match="differ in length, first in row 1"):
        model.transform(lists.with_columns(pl.col("item").list.head(1)))


def test_lists_in_an_event_log_never_multiply_its_events(events):
    with pytest.raises(SeqpressError, match=r'(?s)"user" repeats.*ignore "tags"'):
        quick("user", "at").fit(events.with_columns(tags=["a", "b"]))
    first = events.unique("user", maintain_order=True)
    many = pl.concat([first.with_columns(pl.col("user") + 40 * i) for i in (*range(6), 0)])
    tagged = many.with_columns(tags=pl.format('["{}", "b"]', "member"))
    assert len(quick("user", "at").fit(tagged).reconstruct(tagged)) == len(tagged)


def test_wide_tables():
    padded = np.where(np.arange(50) >= LENGTHS[:, None], np.nan, SERIES)
    wide = pl.DataFrame(padded).fill_nan(None)
    expected = quick().fit_transform(RAGGED)
    assert_same(quick(wide=True).fit_transform(wide), expected)
    keyed = wide.with_columns(shop=pl.int_range(40), churned=1).reverse()
    assert_same(
        quick("shop", wide=True, label="churned").fit_transform(keyed)[:, 1:].to_numpy(), expected
    )


def test_windows():
    table = long_table(make_series(1, 200)).drop("id")
    model = quick(time="t", window=20, stride=6).fit(table)
    vectors = model.transform(table)
    assert vectors["window_end"].to_list() == list(range(19, 200, 6))
    assert_same(model.transform(table[6:26]), vectors[1])
    assert model.anomaly_score(table).columns == ["window_end", "score"]


@pytest.mark.parametrize("columns", [[], ["item"], ["amount"], ["item", "amount"]], ids=str)
@pytest.mark.parametrize("time", ["at", None])
def test_any_mix_of_fields_and_time(events, columns, time):
    table = events.select("user", *columns, *filter(None, [time]))
    model = quick("user", time)
    if not columns and not time:
        with pytest.raises(SeqpressError, match="nothing to learn from"):
            model.fit(table)
        return
    decoded = model.inverse_transform(model.fit_transform(table))
    assert decoded.columns == ["user", "step", *["gap"] * bool(time), *columns]


def test_choosing_fields(events):
    table = events.with_columns(
        churned=pl.col("user") % 2, code=pl.int_range(pl.len()) % 3, born="at"
    )
    described = quick("user", "at", categorical="code").fit(table).describe()
    assert "churned  number; constant within every entity" in described
    assert "code     category of 3 values" in described
    assert "born     a further date: not a field" in described
    expected = quick("user", "at").fit_transform(events)
    for choice in (
        {"label": "churned", "ignore": ["code"]},
        {"fields": ["item", "member", "amount"]},
    ):
        assert quick("user", "at", **choice).fit(table).transform(events).equals(expected)


def test_a_category_keeps_its_meaning_in_another_type(events):
    table = events.with_columns(code=pl.int_range(pl.len()) % 3)
    model = quick("user", "at", categorical=["code"]).fit(table)
    for code in (pl.col("code").cast(pl.Float64), pl.col("code").cast(pl.Float64).cast(pl.String)):
        changed = table.with_columns(code, pl.col("member").cast(pl.String).str.to_uppercase())
        assert model.transform(changed).equals(model.transform(table))


def test_a_number_is_scaled_within_the_category_that_explains_it(events):
    table = events.with_columns(pl.col("amount") + 1000 * pl.col("member").cast(int))
    assert "number, scaled within member" in quick("user", "at").fit(table).describe()


def test_column_names_that_clash_with_ours(events):
    table = events.rename({"user": "score", "item": "step", "amount": "gap", "member": "{0}"})
    model = quick("score", "at", prefix="").fit(table)
    assert model.anomaly_score(table).columns == ["score", "score_"]
    decoded = model.inverse_transform(model.transform(table))
    assert decoded.columns == ["score", "step_", "gap_", "step", "{0}", "gap"]


def test_scikit_learn():
    labels = np.arange(40) % 2
    shifted = [row + label for row, label in zip(RAGGED, labels, strict=True)]
    pipeline = make_pipeline(quick(), StandardScaler(), RidgeClassifier(10))
    assert cross_val_score(pipeline, shifted, labels, cv=2).mean() > 0.85
    frame = clone(pipeline[:2].set_output(transform="pandas")).fit_transform(
        pd.Series(RAGGED, index=LENGTHS)
    )
    assert frame.index.tolist() == LENGTHS.tolist()
    assert all(name.startswith("seq_") for name in frame.columns)
    with pytest.raises(NotFittedError):
        quick().transform(SERIES)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.DataFrame({"a": [1.0], "b": [2.0]}), r"id= \(--id\).*wide=True.*window="),
        (np.zeros(5), r"pass \[sequence\]"),
        ([1.0, 2.0], r"pass \[sequence\]"),
        (["some text", "more"], "lists of tokens"),
        ([np.zeros((3, 2)), np.zeros((3, 1))], "same number of channels"),
        ([[1.0], [2.0, np.inf]], "is infinite in 1 of 3 rows, first in row 2"),
        ([], "no events"),
        (None, "got NoneType"),
    ],
)
def test_bad_items(data, message):
    with pytest.raises(SeqpressError, match=message):
        quick().fit(data)


def test_bad_tables(model, events, tmp_path):
    with pytest.raises(SeqpressError, match='no column "amount"'):
        model.transform(events.drop("amount"))
    with pytest.raises(SeqpressError, match=r'"user" is empty in 1 of .* first in row 5'):
        model.transform(events.with_columns(events["user"].clone().scatter(4, None)))
    with pytest.raises(SeqpressError, match='ignore names "amout"'):
        quick("user", "at", ignore="amout").fit(events)
    text = events.cast({"amount": pl.String})
    text.with_columns(text["amount"].scatter(7, "12 kg")).write_csv(tmp_path / "a.csv")
    with pytest.raises(
        SeqpressError, match=r'(?s)first in row 8 of .*a.csv \("12 kg"\).*--categorical amount'
    ):
        quick("user", "at").fit(tmp_path / "a.csv")
    events.write_csv(tmp_path / "b.csv")
    with pytest.raises(SeqpressError, match="Several files have no row order"):
        quick("user").fit(tmp_path)


@pytest.mark.parametrize("names", ["day_{}", "month"])
def test_a_wide_model_remembers_its_columns(names, tmp_path):
    months = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
    names = months if names == "month" else [names.format(i) for i in range(1, 13)]
    table = pl.DataFrame(SERIES[:, :12], names, orient="row")
    quick(wide=True).fit(table).save(tmp_path / "m")
    model = load(tmp_path / "m", verbose=False)
    expected = model.transform(SERIES[:, :12])
    assert_same(model.transform(table.select(sorted(names), churned=1)), expected)
    assert_same(model.transform(table.rename(str.upper)), expected)
    assert_same(model.transform(table[:, :9]), model.transform(SERIES[:, :9]))
    with pytest.raises(SeqpressError, match=f'no column "{names[4]}"'):
        model.transform(table.drop(names[4]))


def test_a_later_wide_table_may_span_other_days():
    table = pl.DataFrame(SERIES, [f"day_{i}" for i in range(50)], orient="row")
    model = quick(wide=True).fit(table[:, :30])
    later = table[:, 5:].select(sorted(table.columns[5:]), churned=1)
    assert_same(model.transform(later), model.transform(SERIES[:, 5:]))


def test_tensors_that_need_a_gradient():
    tensor = torch.tensor(SERIES, requires_grad=True)
    model = quick().fit(tensor)
    expected = quick().fit_transform(SERIES)
    for data in (tensor, list(tensor)):
        assert_same(model.transform(data), expected)
    assert model.transform(tensor.bfloat16()).shape == expected.shape
    assert model.inverse_transform(torch.tensor(expected, requires_grad=True)).shape == SERIES.shape

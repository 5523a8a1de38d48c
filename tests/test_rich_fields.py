"""Text fields and vector fields."""

import numpy as np
import polars as pl
import pytest
from samples import assert_same, distance, make_events, make_tables, quick
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import seqpress
from seqpress import SeqpressError
from seqpress.embedding import field_blocks

FILLERS = "please my the today again help with about now order".split()  # noqa: SIM905
TOPICS = [["refund", "broken", "angry"], ["thanks", "lovely", "gift"]]


def with_queries(events, seed=0):
    """Even users complain. Nearly every sentence is new."""
    rng = np.random.default_rng(seed)
    queries = [
        " ".join([*rng.choice(FILLERS, 4), rng.choice(TOPICS[user % 2])]) for user in events["user"]
    ]
    return events.with_columns(query=pl.Series(queries))


def with_vectors(events, seed=0):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(len(events), 12)) + events["user"].to_numpy()[:, None] % 2
    return events.with_columns(embedding=pl.Series(vectors.round(3)).arr.to_list())


def separation(vectors):
    x = vectors.drop("user").to_numpy()
    return cross_val_score(LogisticRegression(), x, vectors["user"] % 2, scoring="roc_auc").mean()


@pytest.fixture(scope="module")
def log():
    return with_vectors(with_queries(make_events(100)))


@pytest.fixture(scope="module")
def fitted(log):
    return quick("user", "at").fit(log)


@pytest.mark.parametrize("add", [with_queries, with_vectors])
def test_the_field_counts_in_unseen_events(add):
    model = quick("user", "at").fit(add(make_events(100)))
    assert separation(model.transform(add(make_events(100, seed=1), seed=1))) > 0.95


def test_the_plain_model_takes_no_text(log):
    model = seqpress.SequenceAutoencoder.plain("user", "at", dim=8, max_steps=0, verbose=False)
    assert "text," not in model.fit(log.drop("embedding")).describe()
    with pytest.raises(SeqpressError, match='cannot hold the text or vector field "embedding"'):
        model.fit(log)


def test_they_are_described(fitted):
    assert "text, with a vocabulary" in fitted.describe()
    assert "vector of 12 numbers" in fitted.describe()


@pytest.mark.parametrize(
    ("name", "values", "is_text"),
    [
        ("search", [f"{a} {b}" for a in FILLERS for b in "abcdefghijkl"], True),
        ("search", [f"{a}的订单还没有到{b}" for a in "我你他她它" for b in "吗啊呢吧呀"], True),
        ("name", [f"{a} {b}" for a in FILLERS for b in "abcdefghijkl"], False),
        ("region", [f"the {a} region" for a in FILLERS], False),
        ("sku", [f"A{i}" for i in range(300)], False),
    ],
)
def test_text_is_known_by_its_content(events, name, values, is_text):
    table = events.with_columns(pl.Series(name, np.resize(values, len(events))))
    assert ("text," in quick("user", "at", max_steps=0).fit(table).describe()) == is_text
    assert "text," in quick("user", "at", max_steps=0, text=name).fit(table).describe()
    assert "text," not in quick("user", "at", max_steps=0, categorical=name).fit(table).describe()


def test_an_unseen_item_counts_by_its_words():
    events = make_events(100)
    rng = np.random.default_rng(0)
    titles = [
        f"{rng.choice(FILLERS)} {rng.choice(TOPICS[user % 2])} set" for user in events["user"]
    ]
    events = events.with_columns(title=pl.Series(titles))
    model = quick("user", "at").fit(events)
    assert "tokens, and category of" in model.describe()
    assert separation(model.transform(events.with_columns(pl.col("title") + " deluxe"))) > 0.95


def test_word_vectors_relate_words_that_the_fit_never_saw(log):
    words = [*TOPICS[0], "furious", *TOPICS[1], "grateful"]
    matrix = np.repeat(np.eye(2, 8), 4, axis=0)
    newer = log.with_columns(query=pl.Series(np.array(["furious", "grateful"])[log["user"] % 2]))
    model = quick("user", "at", word_vectors=(matrix, words), ignore="embedding").fit(log)
    x, new = (model.transform(data).drop("user").to_numpy() for data in (log, newer))
    y = np.arange(100) % 2
    assert LogisticRegression().fit(x, y).score(new, y) > 0.9
    with pytest.raises(SeqpressError, match="needs a text field"):
        quick("user", "at", word_vectors=(matrix, words), ignore="query").fit(log)


def test_a_vector_depends_on_its_own_rows_alone(log, fitted, monkeypatch, tmp_path):
    expected = fitted.transform(log)
    assert_same(fitted.transform(log.sample(fraction=1, shuffle=True, seed=0)), expected)
    assert_same(fitted.transform(log.filter(user=7)), expected.filter(user=7))
    monkeypatch.setattr(field_blocks, "CHUNK", 50)
    fitted.save(tmp_path / "model")
    assert_same(seqpress.load(tmp_path / "model").transform(log), expected)


def test_equal_times_that_differ_in_these_fields_alone(log):
    log = log.select("user", "query", "embedding", at=pl.col("at").dt.truncate("1mo"))
    model = quick("user", "at").fit(log)
    assert_same(model.transform(log.reverse()), model.transform(log))


@pytest.mark.parametrize("column", ["query", "embedding"])
def test_the_only_field_and_no_time(log, column):
    assert separation(quick("user").fit_transform(log.select("user", column))) > 0.95


def test_missing_cells(log, fitted):
    gaps = log.with_columns(pl.when(pl.col("user") > 3).then(pl.col("query", "embedding")))
    vectors = fitted.transform(gaps)
    assert np.isfinite(vectors.to_numpy()).all()
    assert distance(vectors[:4], fitted.transform(log)[:4]) > 0.1
    assert_same(fitted.transform(gaps.filter(user=0).to_dicts()), vectors[:1])


@pytest.mark.parametrize("separator", [", ", " "])
def test_vectors_in_a_csv_file_or_an_array_column(log, fitted, tmp_path, separator):
    cells = pl.col("embedding").cast(pl.List(pl.String)).list.join(separator)
    log.with_columns(embedding="[" + cells + "]").write_csv(tmp_path / "log.csv")
    expected = fitted.transform(log)
    assert_same(quick("user", "at").fit_transform(tmp_path / "log.csv"), expected)
    assert_same(fitted.transform(log.with_columns(pl.col("embedding").list.to_array(12))), expected)


def test_a_list_of_another_length_is_refused(log, fitted):
    short = pl.when(user=5).then(pl.col("embedding").list.head(3)).otherwise("embedding")
    with pytest.raises(SeqpressError, match='"embedding" is not a list of 12 numbers'):
        fitted.transform(log.with_columns(short))


def test_in_named_tables_and_the_analyses(tmp_path):
    tables = make_tables(100)
    tables["orders"] = with_queries(make_events(100, seed=2))
    tables["users"] = with_vectors(tables["users"].select("user"))
    model = quick("user", "at").fit(tables, validation=tables)
    assert "vector of 12" in model.describe()
    labels = {user: user % 2 for user in range(100)}
    assert seqpress.evaluate(model, tables, labels, folds=2).scores["score"].min() > 0.9
    assert len(seqpress.anomalies(model, tables, causes=1)) == 10
    seqpress.report(model, tables, tmp_path / "report.html")
    earlier = model.transform(tables)
    assert model.set_params(warm_start=True).fit_transform(tables).columns == earlier.columns


def test_the_command_line(run, log):
    log.drop("embedding").write_csv("log.csv")
    code, printed = run("embed log.csv --id user --time at --text item --max-steps 0 -o v.csv")
    assert code == 0, printed
    assert printed.count("text, with a vocabulary") == 2

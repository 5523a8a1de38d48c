"""Several tables give one vector, and keep every promise of a single one."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from samples import assert_same, distance, make_customers, make_tables, quick

import seqpress
from seqpress import SeqpressError
from seqpress.inputs import partitions, sampling
from seqpress.persistence import model_file

CUT = dt.datetime(2024, 2, 20)
SNAPSHOTS = pl.DataFrame(
    {"user": [2, 2, 102, 102, 999], "as_of": [CUT, dt.datetime(2024, 4, 1)] * 2 + [CUT]}
)
CUTS = [
    {},
    {"as_of": "latest", "lookback": "40d"},
    {"as_of": CUT},
    {"as_of": [CUT, "2024-01-10"]},
    {"as_of": SNAPSHOTS},
]
CUT_NAMES = ["all", "lookback", "moment", "list", "table"]


@pytest.fixture(scope="module")
def tables():
    return make_tables()


@pytest.fixture(scope="module")
def joint(tables):
    return quick("user", "at", max_steps=30).fit(tables)


def changed(tables, name, *columns, **named):
    return tables | {name: tables[name].with_columns(*columns, **named)}


def before(tables, moment):
    return {name: x.filter(pl.col("at") < moment) if "at" in x else x for name, x in tables.items()}


def of_user(tables, user):
    return {name: table.filter(pl.col("user") == user) for name, table in tables.items()}


def test_a_row_for_each_entity_that_any_table_knows(joint, tables):
    vectors = joint.transform(tables)
    assert vectors["user"].to_list() == [*range(40), 100, 101, 102]
    assert np.isfinite(vectors.drop("user").to_numpy()).all()
    assert vectors.width == 33
    assert {"seq_visits_count", "seq_orders_count"} <= set(vectors.columns)


@pytest.mark.parametrize(
    ("name", "column"), [("visits", "amount"), ("orders", "amount"), ("users", "age")]
)
def test_every_table_counts(joint, tables, name, column):
    other = changed(tables, name, pl.col(column) * 1.5)
    assert distance(joint.transform(other), joint.transform(tables)) > 0.1


@pytest.mark.parametrize("user", [0, 1, 100, 101])
def test_a_vector_depends_on_its_own_rows_alone(joint, tables, user):
    expected = joint.transform(tables).filter(pl.col("user") == user)
    own = of_user(tables, user)
    assert_same(joint.transform(own), expected)
    assert_same(joint.transform({name: x.to_dicts() for name, x in own.items()}), expected)
    as_pandas = joint.transform({name: x.to_pandas() for name, x in own.items()})
    assert_same(pl.from_pandas(as_pandas), expected)


def test_the_order_of_tables_and_rows_does_not_matter(joint, tables):
    shuffled = {x: tables[x].sample(fraction=1, shuffle=True, seed=0) for x in reversed(tables)}
    assert_same(joint.transform(shuffled), joint.transform(tables))


@pytest.mark.parametrize("as_of", [CUT, [CUT, "2024-01-10"]], ids=["moment", "list"])
def test_later_rows_change_nothing(tables, as_of):
    vectors = quick("user", "at").fit_transform(tables, as_of=as_of)
    assert_same(quick("user", "at").fit_transform(before(tables, CUT), as_of=as_of), vectors)


def test_who_was_known_by_then(joint, tables):
    """A static row shows that only by a date."""
    known = joint.transform(tables, as_of=CUT)["user"]
    assert 101 in known
    assert 102 not in known
    undated = quick("user", "at", ignore="joined").fit(tables)
    assert 101 not in undated.transform(tables, as_of=CUT)["user"]


def test_a_table_of_cutoffs(joint, tables):
    vectors = joint.transform(tables, as_of=SNAPSHOTS)
    assert vectors["user", "as_of"].equals(SNAPSHOTS)
    at_cut = joint.transform(tables, as_of=CUT).filter(pl.col("user") == 2)
    assert_same(vectors[0].drop("as_of"), at_cut)
    assert distance(vectors[2], vectors[4]) < 1e-5  # who has not joined yet is nobody
    assert distance(vectors[3], vectors[4]) > 0.1


@pytest.mark.parametrize("lookback", [None, "5d"])
def test_a_list_of_moments(joint, tables, model, events, lookback):
    moments = [dt.datetime(2024, 1, 4), CUT]
    for fitted, data in ((model, events), (joint, tables)):
        vectors = fitted.transform(data, as_of=["2024-02-20", moments[0], CUT], lookback=lookback)
        assert vectors["user", "as_of"].equals(vectors["user", "as_of"].unique().sort(pl.all()))
        for moment in moments:
            alone = fitted.transform(data, as_of=moment, lookback=lookback)
            own = vectors.filter(as_of=moment).drop("as_of")
            assert_same(own, alone.filter(pl.col("user").is_in(own["user"].implode())))
            start = moment - dt.timedelta(days=5 if lookback else 999)
            logs = [events] if data is events else [tables["visits"], tables["orders"]]
            rows = (x.filter(pl.col("at").is_between(start, moment, "left")) for x in logs)
            assert set(own["user"]) == {user for x in rows for user in x["user"]}


def test_a_series_is_a_table_of_cutoffs_or_a_list(joint, tables):
    by_id = SNAPSHOTS.to_pandas().set_index("user")["as_of"]
    assert_same(joint.transform(tables, as_of=by_id), joint.transform(tables, as_of=SNAPSHOTS))
    listed = joint.transform(tables, as_of=by_id.reset_index(drop=True))
    assert_same(listed, joint.transform(tables, as_of=by_id.tolist()))
    with pytest.raises(SeqpressError, match="may or may not hold ids"):
        joint.transform(tables, as_of=by_id.rename_axis(None))


def test_tables_without_any_event(joint, tables):
    empty = {name: [] for name in tables}
    assert len(joint.transform(empty)) == 0
    newcomer = empty | {"users": tables["users"].filter(user=101)}
    assert_same(joint.transform(newcomer, as_of="latest"), joint.transform(tables).filter(user=101))


def test_a_date_enters_as_an_age(joint, tables):
    later = {
        name: table.with_columns(pl.selectors.temporal() + dt.timedelta(weeks=30))
        for name, table in tables.items()
    }
    moved = joint.transform(later, as_of=CUT + dt.timedelta(weeks=30))
    assert_same(moved, joint.transform(tables, as_of=CUT))
    older = changed(tables, "users", pl.col("joined") - dt.timedelta(days=90))
    assert distance(joint.transform(older), joint.transform(tables)) > 0.1
    assert "as_of cannot protect" in joint.describe()
    assert "date, as its age at the cut-off" in joint.describe()


@pytest.mark.parametrize(
    "spelling",
    [pl.col("left"), pl.col("left").cast(pl.String), pl.col("left").dt.epoch("s")],
    ids=["date", "text", "unix"],
)
def test_a_date_after_the_cutoff_is_refused_by_name(tables, spelling):
    left = pl.when(pl.col("user") % 5 == 3).then(pl.date(2024, 3, 1 + pl.col("user") % 9))
    leaky = changed(changed(tables, "users", left=left), "users", spelling)
    with pytest.raises(SeqpressError, match=r'"users": "left" lies after the cut-off'):
        quick("user", "at").fit(leaky, as_of=CUT)
    model = quick("user", "at").fit(leaky)
    with pytest.raises(SeqpressError, match='"left" lies after the cut-off'):
        model.transform(leaky, as_of=CUT)
    quick("user", "at", ignore="users.left").fit(leaky, as_of=CUT)


def test_a_date_that_no_cutoff_can_be_compared_with_is_no_field(tables):
    excel = changed(tables, "users", churn_date=45_300 + pl.col("user") % 7)
    model = quick("user", "at", max_steps=0).fit(excel, as_of=CUT)
    assert "churn_date" not in model.preprocessor_.field_names


@pytest.mark.parametrize("name", ["visits", "orders"])
def test_later_events_in_any_table_need_as_of(joint, tables, name):
    with pytest.raises(SeqpressError, match="Pass as_of"):
        joint.transform(changed(tables, name, pl.col("at") + dt.timedelta(days=30)))


def test_files_with_their_own_names_and_spellings(joint, tables, tmp_path):
    orders = tables["orders"].select(
        pl.col("user").alias("Buyer"), pl.col("at").dt.epoch("s").alias("paid"), "payment", "amount"
    )
    orders.write_csv(tmp_path / "orders.csv", separator=";")
    tables["users"].write_csv(tmp_path / "users.csv")
    files = tables | {name: str(tmp_path / f"{name}.csv") for name in ("orders", "users")}
    expected = joint.transform(tables, as_of=CUT)
    for id in (["user", "orders.buyer"], {"visits": "user", "orders": "buyer", "users": "user"}):
        model = quick(id, ["at", "orders.paid"], max_steps=30).fit(files)
        model.save(tmp_path / "model")
        assert_same(seqpress.load(tmp_path / "model").transform(files, as_of=CUT), expected)


def test_ids_of_different_types_match(joint, tables):
    expected = joint.transform(tables)
    assert_same(joint.transform(changed(tables, "users", pl.col("user") * 1.0)), expected)
    as_text = joint.transform(changed(tables, "users", pl.col("user").cast(pl.String)))
    assert_same(as_text.cast({"user": pl.Int64}).sort("user"), expected)
    with pytest.raises(SeqpressError, match="Write them alike"):
        quick("user", "at").fit(changed(tables, "orders", user=pl.format("u{}", "user")))


def test_one_cutoff_for_tables_in_different_zones(tables):
    local = changed(tables, "orders", pl.col("at").dt.replace_time_zone("Asia/Tokyo"))
    utc = changed(local, "visits", pl.col("at").dt.replace_time_zone("Asia/Tokyo"))
    utc = changed(utc, "visits", pl.col("at").dt.convert_time_zone("UTC"))
    expected = quick("user", "at").fit_transform(tables, as_of=CUT)
    for given in (local, utc):
        assert_same(quick("user", "at").fit_transform(given, as_of=CUT), expected)


def test_column_options_address_tables(tables):
    def fields(**options):
        model = quick("user", "at", max_steps=0, **options).fit(tables)
        return {name: x.field_names for name, x in model.preprocessor_.tables.items()}

    assert fields(ignore="orders.amount")["visits"] == ["item", "member", "amount"]
    assert fields(ignore="orders.amount")["orders"] == ["payment"]
    assert fields(ignore="amount")["visits"] == ["item", "member"]
    assert fields(fields=["visits.item", "age"]) == {
        "visits": ["item"],
        "orders": [],
        "users": ["age"],
    }


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x | {"orders": x["orders"].rename({"at": "paid"})}, {}, '(?s)"orders".*static'),
        (lambda x: x | {"orders": x["orders"].drop("user")}, {}, '"orders": .*no column "user"'),
        (lambda x: x | {"orders": x["orders"].clear()}, {}, '"orders": There is no row'),
        (lambda x: x | {"orders": 3}, {}, '"orders": Expected a frame'),
        (lambda x: x | {"a.b": x["orders"]}, {}, "without a dot"),
        (lambda x: changed(x, "orders", at=pl.int_range(pl.len())), {}, "no cut-off fits both"),
        (lambda x: changed(x, "users", tags=pl.lit(["a"])), {}, '"tags" holds lists'),
        (lambda x: {"users": x["users"]}, {}, 'time names "at"'),
        (dict, {"ignore": "order.amount"}, 'ignore names "order.amount"'),
        (dict, {"numeric": "orders.age"}, '"orders": numeric names "age"'),
        (dict, {"window": 3}, "window applies to a single table"),
        (dict, {"kind": "series"}, "kind has no effect"),
    ],
)
def test_mistakes_are_named(tables, change, options, message):
    with pytest.raises(SeqpressError, match=message):
        quick("user", "at", **options).fit(change(tables))


def test_a_missing_table_is_named(joint, tables, model):
    with pytest.raises(SeqpressError, match='The table "orders" is missing'):
        joint.transform({name: tables[name] for name in ("visits", "users")})
    with pytest.raises(SeqpressError, match="is missing"):
        joint.transform(tables["visits"])
    with pytest.raises(SeqpressError, match="fitted on one table"):
        model.transform(tables)


@pytest.mark.parametrize("cut", CUTS, ids=CUT_NAMES)
def test_tables_in_parts(tables, tmp_path, monkeypatch, cut):
    for name, value in {"LARGE": 50, "EVENTS": 120, "VECTORS": 60}.items():
        monkeypatch.setattr(partitions, name, value)
    if cut.get("as_of") is not SNAPSHOTS:
        monkeypatch.setattr(sampling, "EVENTS", 200)
        monkeypatch.setattr(sampling, "FEWEST", 4)
    tables["visits"].write_parquet(tmp_path / "visits.parquet")
    tables["orders"].write_csv(tmp_path / "orders.csv")
    files = tables | {"visits": tmp_path / "visits.parquet", "orders": tmp_path / "orders.csv"}
    model = quick("user", "at")
    expected = quick("user", "at").fit_transform(tables, **cut)
    assert_same(model.fit_transform(files, **cut), expected)
    assert len(list(model.transform_parts(files, as_of="latest"))) > 3


def test_decoding(joint, tables):
    decoded = joint.reconstruct(tables)
    assert {name: len(x) for name, x in decoded.items()} == {x: len(y) for x, y in tables.items()}
    assert decoded["users"].columns[:3] == ["user", "plan", "plan_reconstructed"]
    assert decoded["users"]["plan"].equals(tables["users"]["plan"])
    from_vectors = joint.inverse_transform(joint.transform(tables))
    assert from_vectors["orders"].columns == ["user", "step", "gap", "payment", "amount"]
    assert set(from_vectors["orders"]["user"]) & set(range(40)) == set(range(0, 40, 2))
    table = seqpress.reconstruction_table(joint, tables)
    assert table["user"].is_sorted()
    assert table.filter(table="orders")["orders.amount"].sum() == pytest.approx(
        tables["orders"]["amount"].sum()
    )
    assert table.filter(table="visits")["orders.amount"].is_null().all()


@pytest.mark.parametrize(("name", "column"), [("orders", "amount"), ("users", "age")])
def test_an_oddity_in_a_small_table_is_found(joint, tables, name, column):
    odd = changed(tables, name, pl.when(user=6).then(1e9).otherwise(column).alias(column))
    first = seqpress.anomalies(joint, odd).row(0, named=True)
    assert (first["user"], first["table"], first["field"]) == (6, name, f"{name}.{column}")


@pytest.fixture(scope="module")
def labelled():
    """The label follows from the small table, and stands in the static one."""
    orders, labels = make_customers(100)
    tables = make_tables(100) | {"orders": orders.rename({"user": "buyer"})}
    tables["users"] = tables["users"].join(labels.drop("spend"), "user").rename({"user": "key"})
    return tables, ["user", "orders.buyer", "users.key"], labels.drop("spend")


def test_evaluate_and_report_use_every_table(labelled, tmp_path):
    tables, id, _ = labelled
    model = quick(id, "at", label="users.stays").fit(tables)
    scores = seqpress.evaluate(model, tables, folds=2).scores.filter(model="linear")
    assert scores["score"].min() > 0.8
    names = seqpress.aggregates(model, tables).columns
    assert {"orders: share of item = tea", "users: age", "visits: events"} <= set(names)
    seqpress.report(model, tables, tmp_path / "report.html")
    assert "<h4>orders</h4>" in (tmp_path / "report.html").read_text("utf-8")
    assert seqpress.plot_reconstruction(model, tables, field="users.age").get_ylabel() == "age"


def test_labels_shape_the_vectors(labelled):
    tables, id, labels = labelled
    from_column = quick(id, "at", label="stays", label_weight=1).fit(tables)
    without = tables | {"users": tables["users"].drop("stays")}
    given = quick(id, "at", label_weight=1).fit(without, labels.filter(pl.col("user") != 1))
    assert_same(from_column.transform(tables), given.transform(without))
    assert distance(given.transform(without), quick(id, "at").fit_transform(without)) > 0.1
    with pytest.raises(SeqpressError, match="one of the model's fields"):
        quick(id, "at", label_weight=1).fit(tables, labels)


def test_a_continued_fit_keeps_its_columns(joint, tables, tmp_path):
    joint.save(tmp_path / "model")
    model = seqpress.load(tmp_path / "model", verbose=False).set_params(warm_start=True)
    vectors = model.fit_transform(tables, validation=make_tables(seed=1))
    earlier = joint.transform(tables)
    assert vectors.columns == earlier.columns
    assert (
        np.corrcoef(*(x.drop("user").to_numpy()[:40].ravel() for x in (vectors, earlier)))[0, 1]
        > 0.8
    )


def test_the_budget_is_shared(joint):
    last_steps = {record["stage"]: record["step"] for record in joint.history_}
    assert sum(last_steps.values()) == 30
    assert last_steps["visits autoencoder"] + last_steps["visits decoder"] == 20


def test_the_command_line(run, tables, joint, tmp_path):
    for name, table in tables.items():
        table.write_csv(f"{name}.csv")
    (tmp_path / "day=1").mkdir()
    tables["visits"].write_csv("day=1/part.csv")
    given = "visits=visits.csv orders=orders.csv users=users.csv"
    options = "--id user --time at --dim 32 --hidden-size 16 --max-steps 30 --device cpu"
    code, printed = run(f"embed {given} {options} --model m -o v.parquet")
    assert code == 0, printed
    assert 'Columns of "users", read as a static table' in printed
    assert_same(pl.read_parquet("v.parquet"), joint.transform(tables))
    assert run(f"transform m {given} --as-of 2024-02-01 --as-of 2024-03-01 -o w.parquet")[0] == 0
    assert pl.read_parquet("w.parquet")["as_of"].n_unique() == 2
    assert run(f"reconstruct m {given} -o r.csv")[0] == 0
    assert "also reads" in run(f"transform m {given} -o orders.csv")[0]
    assert "has no table's name" in run("transform m visits=visits.csv orders.csv -o v.csv")[0]
    assert run(f"embed day=1 {options} -o v.csv")[0] == 0


def test_every_checkpoint_resumes_to_the_same_result(tables, tmp_path, monkeypatch):
    path = tmp_path / "checkpoint"
    settings = {"checkpoint": path, "checkpoint_seconds": 0, "max_steps": 12}
    write = model_file.write
    copies = []

    def keep_a_copy(*arguments):
        write(*arguments)
        copies.append(path.read_bytes())

    with monkeypatch.context() as patch:
        patch.setattr(model_file, "write", keep_a_copy)
        expected = quick("user", "at", **settings).fit(tables)
    assert len(copies) >= 4
    for content in copies:
        path.write_bytes(content)
        assert len(seqpress.load(path).transform(tables)) == 43
        resumed = quick("user", "at", resume=True, **settings).fit(tables)
        assert_same(resumed.transform(tables), expected.transform(tables))
        assert_same(resumed.anomaly_score(tables), expected.anomaly_score(tables))

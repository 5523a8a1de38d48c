"""Segments, neighbours and category vectors, on players who mostly pick their role's heroes."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import make_tables, quick
from sklearn.metrics import adjusted_rand_score

from seqpress import Segments, SeqpressError, load, segment, similar, similarity_space
from seqpress.analysis import nearest, segments
from seqpress.inputs import partitions

RNG = np.random.default_rng(0)
ROLE = RNG.integers(4, size=400)
PLAYER = np.repeat(np.arange(400), RNG.integers(20, 50, 400))
POOL = np.where(RNG.random(len(PLAYER)) < 0.85, ROLE[PLAYER], RNG.integers(4, size=len(PLAYER)))
PICKS = pl.DataFrame(
    {
        "player": PLAYER,
        "game": np.arange(len(PLAYER)),
        "hero": np.char.add("h", (8 * POOL + RNG.integers(8, size=len(PLAYER))).astype(str)),
        "gold": RNG.lognormal(3 + ROLE[PLAYER] / 2, 0.5).round(),
    }
)


@pytest.fixture(scope="module")
def players():
    return quick("player", "game", dim=64).fit(PICKS)


def test_segments_are_the_roles_with_true_figures(players):
    found = segment(players, PICKS)
    assert adjusted_rand_score(ROLE, found.membership["segment"]) > 0.95
    by_hand = PICKS.group_by("player").agg(
        *((pl.col("hero") == f"h{i}").mean().alias(f"share of hero = h{i}") for i in range(32)),
        pl.col("gold").mean().alias("mean gold"),
        pl.col("gold").sum().alias("total gold"),
    )
    by_hand = by_hand.join(found.membership, "player")
    checked = found.description.filter(pl.col("feature").is_in(by_hand.columns))
    assert set(checked["statistic"]) == {"share", "median"}
    for number, count, feature, statistic, *figures in checked.rows():
        groups = [by_hand.filter(by_hand["segment"] == number), by_hand.remove(segment=number)]
        expected = [getattr(x[feature], statistic.replace("share", "mean"))() for x in groups]
        assert [count, *figures] == pytest.approx([len(groups[0]), *expected], rel=1e-4)
    assert "Segment 4: " in repr(found)


def test_saved_segments_take_new_entities(players, tmp_path):
    found = segment(players, PICKS.filter(pl.col("player") < 300).to_pandas(), k=4)
    found.save(tmp_path / "s")
    saved = Segments.load(tmp_path / "s")
    assert repr(saved) == repr(found)
    assigned = saved.assign(players, PICKS)["segment"]
    assert assigned[:300].to_list() == found.membership["segment"].tolist()
    assert adjusted_rand_score(ROLE, assigned) > 0.95
    assert saved.assign(players, PICKS.filter(player=350))["segment"].item() == assigned[350]
    with pytest.raises(SeqpressError, match="fingerprint"):
        saved.assign(quick("player", "game", dim=64, max_steps=0).fit(PICKS), PICKS)
    with pytest.raises(SeqpressError, match="holds segments"):
        load(tmp_path / "s")
    with pytest.raises(SeqpressError, match="only 2 entities differ"):
        segment(players, PICKS.filter(pl.col("player") < 2), k=3)


def test_parts_give_the_segments_of_the_whole(players, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SAMPLE", 200)
    whole = segment(players, PICKS, k=4)
    PICKS.write_parquet(tmp_path / "e.parquet")
    monkeypatch.setattr(partitions, "LARGE", 1000)
    monkeypatch.setattr(partitions, "EVENTS", 5000)
    monkeypatch.setattr(segments, "CHUNK", 100)
    parts = segment(players, tmp_path / "e.parquet", k=4)
    assert_frame_equal(parts.membership, whole.membership)
    assert_frame_equal(parts.description, whole.description)


def test_several_tables():
    tables = make_tables(100)
    model = quick("user", "at").fit(tables)
    found = segment(model, tables, k=3)
    assert found.membership["user"].equals(model.transform(tables)["user"])
    assert found.description["feature"].str.contains("^(visits|orders|users): ").all()
    assert model.category_vectors("plan").equals(model.category_vectors("users.plan"))


def test_many_seeds_get_what_each_gets_alone(players):
    vectors = players.transform(PICKS)
    everyone = similar(vectors, top=5)
    assert everyone.columns == ["seed", "rank", "player", "similarity"]
    assert np.mean(ROLE[everyone["seed"]] == ROLE[everyone["player"]]) > 0.95
    for seeds in ([7, 3], np.array([7, 3]), pl.DataFrame({"player": [7, 3]})):
        some = similar(vectors, seeds, top=5)
        assert some["seed"].to_list() == [7] * 5 + [3] * 5
        assert_frame_equal(some.filter(seed=3), everyone.filter(seed=3))
    assert_frame_equal(similar(vectors, 7, top=5), some[:5, 2:])
    with pytest.raises(SeqpressError, match='no player "999"'):
        similar(vectors, [7, 999])


def test_a_plain_cosine_in_the_exported_space_agrees(players):
    vectors = players.transform(PICKS)
    points = similarity_space(vectors).drop("player").to_numpy()
    assert similar(vectors, 7)["player"].to_list() == np.argsort(-points @ points[7])[1:11].tolist()


def test_the_index_finds_nearly_the_exact_neighbours(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = (
        rng.normal(size=(7000, 6)) @ rng.normal(size=(6, 24)) + rng.normal(size=(7000, 24)) / 3
    )
    vectors = pl.DataFrame(vectors).select(pl.int_range(7000).alias("id") // 2, pl.all())
    exact = similar(vectors)
    monkeypatch.setattr(nearest, "EXACT_PAIRS", 0)
    indexed = similar(vectors)
    assert (indexed["seed"] != indexed["id"]).all()
    assert len(indexed.join(exact, ["seed", "id"], "semi")) > 0.95 * len(exact)


def test_a_heros_nearest_has_its_role(players, tmp_path):
    players.save(tmp_path / "m")
    table = load(tmp_path / "m").category_vectors("hero")
    roles = table["hero"].str.slice(1).cast(int).to_numpy() // 8
    vectors = table.drop("hero").to_numpy()
    cosines = vectors @ vectors.T
    np.testing.assert_allclose(cosines.diagonal(), 1, atol=1e-5)
    assert (roles[(cosines - 2 * np.eye(32)).argmax(1)] == roles).all()
    with pytest.raises(SeqpressError, match=r'\("hero"\); got .gold'):
        players.category_vectors("gold")


def test_the_commands(run, model):
    model.save("m")
    assert "Segment 3" in run("segment m events.csv -k 3 -o a.csv --save s --description d.csv")[1]
    assert run("segment m events.csv --from s -o b.csv")[0] == 0
    assert Path("a.csv").read_text() == Path("b.csv").read_text()
    assert pl.read_csv("d.csv")["segment"].max() == 3
    run("transform m events.csv -o v.parquet")
    for option, seeds in (("--to 1 --to 2", 2), ("--seeds a.csv", 40), ("", 40)):
        assert run(f"similar v.parquet {option} --top 2 -o n.csv")[0] == 0
        assert len(pl.read_csv("n.csv")) == 2 * seeds
    assert run("similarity-space v.parquet -o s.npy")[0] == 0
    assert np.load("s.npy").shape == (40, 32)
    assert "面包" in run("category-vectors m item")[1]

"""Vectors say which model made them."""

from pathlib import Path

import polars as pl
import pytest
from samples import quick

import seqpress
from seqpress import SeqpressError, fingerprint, load, write_vectors


@pytest.fixture(scope="module")
def other(events):
    return quick("user", "at", random_state=1).fit(events)


def test_it_follows_the_vectors_and_not_the_names(model, other, events, tmp_path):
    model.save(tmp_path / "m")
    assert fingerprint(tmp_path / "m") == fingerprint(model) != fingerprint(other)
    assert fingerprint(quick("user", "at", prefix="x").fit(events)) == fingerprint(model)
    continued = load(tmp_path / "m", verbose=False).set_params(warm_start=True).fit(events)
    assert fingerprint(continued) != fingerprint(model)


def test_an_earlier_file_keeps_one_fingerprint(tmp_path):
    path = Path(__file__).parent / "stored" / "format-1" / "events.seqpress"
    load(path).save(tmp_path / "m")
    assert fingerprint(tmp_path / "m") == fingerprint(path)
    assert fingerprint(path) != fingerprint(path.with_stem("series"))


@pytest.mark.parametrize("parts", [1, 2])
def test_another_model_refuses_the_vectors(model, other, events, tmp_path, parts):
    path = tmp_path / "v.parquet"
    write_vectors([model.transform(events)] * parts, path, model.dim)
    for vectors in (path, model.transform(events), model.transform(events.to_pandas()).head(3)):
        assert fingerprint(vectors) == model.fingerprint_
        assert len(model.inverse_transform(vectors))
        with pytest.raises(SeqpressError, match=f"fingerprint {model.fingerprint_}"):
            other.inverse_transform(vectors)
    assert pl.read_parquet_metadata(path)["seqpress_fingerprint"] == model.fingerprint_


def test_files_of_two_models_are_not_mixed(model, other, events, tmp_path):
    write_vectors(model.transform(events), tmp_path / "a.parquet", model.dim)
    write_vectors(other.transform(events), tmp_path / "b.parquet", model.dim)
    with pytest.raises(SeqpressError, match="different models"):
        seqpress.similar(tmp_path, 1)


def test_the_command(run):
    run("embed events.csv --id user --time at --dim 8 --max-steps 2 --model m -o v.parquet")
    run("transform m events.csv -o v.csv")
    assert run("fingerprint v.parquet") == run("fingerprint m") == (0, f"{fingerprint('m')}\n")
    assert "no fingerprint" in run("fingerprint v.csv")[0]

"""Models of every released format open whole, and give what they gave when they were saved.

Each NAME.seqpress lies beside its input, and its vectors, scores and decoding, as Parquet files.
These files are never made again: a new format gets a new folder, from stored/make.py.
"""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from stored.make import results

from seqpress import Segments, drift, load
from seqpress.nn import config
from seqpress.persistence import migrations, model_file
from seqpress.training import default_blocks

STORED = Path(__file__).parent / "stored"
MODELS = sorted(STORED.glob("*/*.seqpress"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model(path):
    given = path.with_suffix(".arguments.json")
    arguments = json.loads(given.read_text()) if given.exists() else {}
    tables = {x.stem.partition("-")[2]: x for x in path.parent.glob(f"{path.stem}.input*.parquet")}
    for name, result in results(load(path), tables.get("", tables), arguments).items():
        expected = pl.read_parquet(path.with_suffix(f".{name}.parquet"))
        assert_frame_equal(result, expected, abs_tol=1e-4, rel_tol=1e-3)


def as_json(content):
    return json.dumps(content, default=lambda array: array.tolist())


@pytest.mark.parametrize("name", ["labels", "long_channels", "many_categories"])
def test_a_migration_depends_on_the_file_alone(name, monkeypatch):
    content = model_file.read(STORED / "format-2" / f"{name}.seqpress")
    before = as_json(content)
    expected = as_json(migrations.upgrade(content))
    assert as_json(content) == before
    for module in (default_blocks, config):
        for constant, value in vars(module).items():
            if constant.isupper() and isinstance(value, int | float):
                monkeypatch.setattr(module, constant, value * 2)
    assert as_json(migrations.upgrade(content)) == expected


def test_the_present_format_has_stored_models():
    assert any(path.parent.name == f"format-{model_file.FORMAT}" for path in MODELS)


def test_what_a_model_keeps_for_monitoring():
    path = STORED / "format-6" / "tables.seqpress"
    tables = {x.stem.partition("-")[2]: x for x in path.parent.glob("tables.input*.parquet")}
    model = load(path, verbose=False)
    assert model.fingerprint_ == "23e8f3c987cfc538"
    found = drift(model, tables)
    assert not found["drifted"].any()
    assert found["median_fit"].drop_nulls().round(2).to_list() == [13.76, 11.12]
    assert len(model.category_vectors("plan")) == 2
    assigned = Segments.load(path.with_suffix(".segments")).assign(
        model, tables, as_of="2024-06-01"
    )
    assert_frame_equal(assigned, pl.read_parquet(path.with_suffix(".membership.parquet")))

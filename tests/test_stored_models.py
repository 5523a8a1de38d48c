"""Models of every released format open whole, and give what they gave when they were saved.

Each NAME.seqpress lies beside its input, and its vectors, scores and decoding, as Parquet files.
These files are never made again: a new format gets a new folder.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from seqpress import load, storage

STORED = Path(__file__).parent / "stored"
MODELS = sorted(STORED.glob("*/*.seqpress"))


def results(model, data):
    vectors = model.transform(data)
    decoded = pl.DataFrame(model.inverse_transform(vectors))
    decoded = decoded.with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
    return {"vectors": vectors, "scores": model.anomaly_score(data), "decoded": decoded}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model(path):
    for name, result in results(load(path), path.with_suffix(".input.parquet")).items():
        expected = pl.read_parquet(path.with_suffix(f".{name}.parquet"))
        assert_frame_equal(result, expected, abs_tol=1e-4, rel_tol=1e-3)


def test_the_present_format_has_stored_models():
    assert any(path.parent.name == f"format-{storage.FORMAT}" for path in MODELS)

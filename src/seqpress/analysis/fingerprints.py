"""Which model some vectors belong to."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.estimators.load import load
from seqpress.io.fingerprints import fingerprint_of
from seqpress.io.paths import FORMATS, find_files, suffix
from seqpress.io.readers import is_path
from seqpress.scratch import Workspace


@documented(source="A fitted model or its file, what `transform` gave, or its Parquet files.")
def fingerprint(source: Any) -> str:
    """Sixteen hexadecimal digits that differ between any two models whose vectors differ."""
    workspace = Workspace()
    if is_path(source):
        source = workspace.local(source)
        if suffix(find_files(source)[0]) not in (*FORMATS, ".npy"):
            source = load(source)
    if isinstance(source, Autoencoder):
        check_is_fitted(source)
        return source.fingerprint_
    if found := fingerprint_of(source):
        return found
    raise SeqpressError(
        "These vectors carry no fingerprint. Only the frames that transform gives have one, and "
        "the Parquet files that seqpress writes."
    )

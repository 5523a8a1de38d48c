"""Divide entities into segments, describe those, and assign later entities to them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from seqpress.analysis.clusters import Clusters
from seqpress.analysis.inputs import NOTHING, open_parts
from seqpress.analysis.traits import Trait, measure, telling_features
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.io.cells import stable_hash
from seqpress.io.fingerprints import check_fingerprint
from seqpress.io.frames import keyed, to_input_type
from seqpress.io.words import counted
from seqpress.persistence import model_file
from seqpress.persistence.records import from_stored, to_stored
from seqpress.preprocessing.aggregates import Aggregates
from seqpress.preprocessing.dataset import EncodedDataset

SAMPLE = 10_000  # entities that decide the segments
CHUNK = 16_384  # entities whose features are held at once
DESCRIPTION = {
    "segment": pl.Int64,
    "entities": pl.Int64,
    "feature": pl.String,
    "statistic": pl.String,
    "inside": pl.Float64,
    "outside": pl.Float64,
}


class Sample(NamedTuple):
    hashes: np.ndarray
    vectors: np.ndarray
    features: Aggregates


def _sample(model: Autoencoder, parts: Iterable[EncodedDataset]) -> Sample:
    """The entities with the lowest hashes, in whichever part they are."""
    sample = None
    for part in filter(len, parts):
        rows = part.sample_rows(SAMPLE)
        chosen = part.take(rows)
        features = chosen.readable_features()
        features = features.named(
            sample.features.names if sample else [*dict.fromkeys(features.names)]
        )
        arrays = [stable_hash(part.captions.gather(rows)), model.embed(chosen), features.values]
        if sample:
            earlier = sample.hashes, sample.vectors, sample.features.values
            arrays = [np.concatenate(pair) for pair in zip(earlier, arrays, strict=True)]
        hashes, vectors, values = (x[np.argsort(arrays[0], kind="stable")[:SAMPLE]] for x in arrays)
        sample = Sample(hashes, vectors, features._replace(values=values))
    if sample is None:
        raise SeqpressError(NOTHING)
    return sample


def _chunks(part: EncodedDataset) -> Iterator[EncodedDataset]:
    if len(part) <= CHUNK:
        return iter([part])
    return map(part.take, np.array_split(np.arange(len(part)), -(-len(part) // CHUNK)))


def _membership(part: EncodedDataset, assigned: np.ndarray) -> pl.DataFrame:
    return keyed(part.named_keys, pl.DataFrame({"segment": assigned + 1}))


@dataclass(frozen=True)
class Segments:
    """What `segment` found.

    `membership` has the keys and `segment`, from 1 for the largest; loaded segments have none.
    `description` has a row for each trait of each segment. `clusters` decides the membership, for
    the vectors of the model with this `fingerprint`.
    """

    membership: Any
    description: Any
    clusters: Clusters
    fingerprint: str

    def __repr__(self) -> str:
        lines = []
        description = pl.DataFrame(_columns(self.description), DESCRIPTION)
        for (number, count), own in description.group_by(
            "segment", "entities", maintain_order=True
        ):
            lines.append(f"Segment {number}: {counted(count, 'entity')}")
            for row in own.drop("segment", "entities").drop_nulls().rows():
                lines.append("  {}: {} (elsewhere: {})".format(*Trait(*row).in_words()))
        return "\n".join(lines)

    @documented(model="The model that the segments were found with.")
    def assign(self, model: Any, X: Any, **cutoffs: Any) -> Any:
        """The keys and the `segment` of each entity in `X`, which may be new or have changed."""
        parts = open_parts(model, X, cutoffs)
        check_fingerprint(self.fingerprint, model.fingerprint_, "These segments")
        frames = (_membership(x, self.clusters.assign(model.embed(x))) for x in parts)
        return to_input_type(pl.concat(frames), X)

    @documented(path="The file to write.")
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all but the membership to one file."""
        content = {
            "description": _columns(self.description),
            "clusters": to_stored(self.clusters),
            "fingerprint": self.fingerprint,
        }
        model_file.write(path, {"segments": content})

    @classmethod
    @documented(path="The file that `save` wrote.")
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Saved segments, ready to `assign`."""
        if not (content := model_file.read(path).get("segments")):
            raise SeqpressError(f"{path} holds a model, and no segments.")
        return cls(
            membership=None,
            description=pl.DataFrame(content["description"], DESCRIPTION),
            clusters=from_stored(Clusters, content["clusters"]),
            fingerprint=content["fingerprint"],
        )


def _columns(description: Any) -> dict[str, list[Any]]:
    """Of a Polars or a pandas frame."""
    return pl.DataFrame(description).to_dict(as_series=False)


def find_segments(model: Autoencoder, parts: Iterable[EncodedDataset], k: int | None) -> Segments:
    """A sample decides the segments and their traits. The figures are those of all entities."""
    sample = _sample(model, parts)
    clusters = Clusters.fit(sample.vectors, k)
    numbers = range(len(clusters.centres))
    assigned = clusters.assign(sample.vectors)
    traits = telling_features(sample.features, [assigned == number for number in numbers])
    names = list(dict.fromkeys(name for own in traits for name in own))

    frames = []
    columns: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for part in filter(len, parts):
        frames.append(_membership(part, clusters.assign(model.embed(part))))
        for chunk in _chunks(part):
            features = chunk.readable_features().named(names)
            for index, name in enumerate(names):
                columns[name].append(features.in_units(index))
    membership = pl.concat(frames)

    rows = []
    for number, own in enumerate(traits, 1):
        members = membership[:, -1].to_numpy() == number
        measured: list[Any] = [measure(x, np.concatenate(columns[x]), members) for x in own]
        rows += [(number, members.sum(), *trait) for trait in measured or [(None,) * 4]]
    description = pl.DataFrame(rows, DESCRIPTION, orient="row")
    return Segments(membership, description, clusters, model.fingerprint_)


@documented(k="The number of segments. By default, from 3 to 8, by their silhouette.")
def segment(model: Any, X: Any, k: int | None = None, **cutoffs: Any) -> Segments:
    """Divide the entities by their vectors. The result has `membership` and `description`."""
    parameters.check({"k": k})
    found = find_segments(model, open_parts(model, X, cutoffs), k)
    return replace(
        found,
        membership=to_input_type(found.membership, X),
        description=to_input_type(found.description, X),
    )

"""Fit the blocks of text fields and vector fields."""

import numpy as np

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.field_blocks import TextField, VectorField
from seqpress.preprocessing.rich_fields import Text
from seqpress.preprocessing.word_vectors import WordVectors
from seqpress.ragged import Ragged, TextEvents
from seqpress.training.default_blocks import PHASES
from seqpress.training.pca import LIMIT, Group
from seqpress.training.text_features import fit_content, fit_topics

FITTED = 16_384  # distinct texts, or vectors
TOPIC_WEIGHT = 3.0
CONTENT_WEIGHT = 0.8
CATEGORY_SHARE = 0.4  # of those weights, for a text whose category blocks say much the same
VECTOR_WEIGHT = 1.8


def fit_text_field(
    name: str,
    field: Text,
    is_category: bool,
    events: Ragged,
    pretrained: WordVectors | None,
    rng: np.random.Generator,
) -> TextField:
    assert isinstance(events, TextEvents)
    used = np.unique(events.codes)
    used = used[events.texts.lengths[used] > 0]
    texts = events.texts.take(rng.permutation(used)[:FITTED])
    content = fit_content(texts, field.tokens, rng)
    if pretrained:
        rows = np.nan_to_num(pretrained.rows_for(field.tokens, texts.codes))
        spare = field.layout.categories[0] - len(rows)
        content = content.replaced(word_vectors=np.pad(rows, ((0, spare), (0, 0))))
    topics = fit_topics(content.compute(Batch(texts)), rng)
    centres = topics.parameters["centres"]
    topics = topics.replaced(centres=centres[: max(len(texts), 1)])  # the rest are zero
    return TextField(
        name,
        content=content.parameters,
        topics=topics.parameters,
        phases=PHASES,
        is_category=is_category,
    )


def fit_vector_field(name: str, events: Ragged, rng: np.random.Generator) -> VectorField:
    """A few wild values set neither the mean nor the unit."""
    given = np.flatnonzero(~np.isnan(events.numbers[:, 0]))
    vectors = np.nan_to_num(events.numbers[rng.permutation(given)[:FITTED]]).astype(np.float64)
    vectors = vectors.clip(*np.percentile(vectors, [0.1, 99.9], axis=0))
    deviation = vectors.std(0)
    unit = np.where(deviation > 0, deviation, max(deviation.max(), 1.0)).astype(np.float32)
    mean = vectors.mean(0).astype(np.float32)
    return VectorField(name, mean=mean, unit=unit, limit=LIMIT, phases=PHASES)


def field_groups(block: Block) -> list[Group]:
    if isinstance(block, TextField):
        share = CATEGORY_SHARE if block.parameters["is_category"] else 1.0
        topics = Group(block.topics.width, share * TOPIC_WEIGHT)
        return [topics, Group(block.content.width, share * CONTENT_WEIGHT, evenness=0.5)]
    return [Group(block.width // 2, VECTOR_WEIGHT), Group(block.width // 2, VECTOR_WEIGHT / 2)]

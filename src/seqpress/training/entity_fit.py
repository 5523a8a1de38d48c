"""Put together the fit of a sequence model's tables."""

import numpy as np

from seqpress.embedding.block import Block
from seqpress.errors import SeqpressError
from seqpress.inputs.named_tables import naming
from seqpress.inputs.static import STATIC
from seqpress.nn.config import SequenceConfig
from seqpress.nn.weights import seeded
from seqpress.preprocessing.entities import EntityPreprocessor
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.preprocessing.word_vectors import WordVectors
from seqpress.training.event_fit import EventFit, SeriesFit
from seqpress.training.field_features import fit_text_field, fit_vector_field
from seqpress.training.fit import Fitted, JointData, TrainingData
from seqpress.training.joint_fit import JointFit
from seqpress.training.plain_fit import PlainFit, UnprojectedFit
from seqpress.training.static_fit import StaticFit
from seqpress.training.table_fit import TableFit


def fit_field_blocks(
    preprocessor: EntityPreprocessor,
    data: JointData,
    word_vectors: WordVectors | None,
    rng: np.random.Generator,
) -> list[Block]:
    fitted = data.inputs.take(slice(data.size))
    blocks: list[Block] = []
    for table, own in preprocessor.tables.items():
        for text in own.texts:
            name = f"{table}.{text.name}"
            with naming(table):
                blocks.append(fit_text_field(name, text, fitted[name], word_vectors, rng))
        for vector in own.vectors:
            name = f"{table}.{vector.name}"
            blocks.append(fit_vector_field(name, fitted[name], rng))
    return blocks


def _table_fit(
    name: str,
    table: EventPreprocessor,
    data: TrainingData,
    config: SequenceConfig,
    profile: bool,
    rng: np.random.Generator,
    earlier: Fitted | None,
) -> TableFit:
    if not data.size:
        raise SeqpressError(f'None of these entities has a row in the table "{name}".')
    numbers = [field.name for field in table.fields.numbers]
    if table.kind == STATIC or not (data.layout.categories or data.layout.numbers):
        return StaticFit(name, data, config, rng, earlier, numbers)
    if config.decoder == "state":
        return PlainFit(name, data, config, rng, earlier)
    kind = SeriesFit if table.kind == "series" else EventFit
    return kind(name, data, config, rng, earlier, profile=numbers if profile else None)


def create_fit(
    preprocessor: EntityPreprocessor,
    data: JointData,
    configs: dict[str, SequenceConfig],
    field_blocks: list[Block],
    profile: bool,
    rng: np.random.Generator,
    earlier: Fitted | None,
) -> JointFit:
    with seeded(int(rng.integers(2**63))):
        tables = [
            _table_fit(name, x, data.table(name, x.layout), configs[name], profile, rng, earlier)
            for name, x in preprocessor.tables.items()
        ]
    kind = UnprojectedFit if isinstance(tables[0], PlainFit) else JointFit
    return kind(data, tables, field_blocks, rng, earlier)

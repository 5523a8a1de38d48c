"""Put together the fit of a sequence model's tables."""

from typing import Any

import numpy as np

from seqpress.embedding.block import Block
from seqpress.errors import SeqpressError
from seqpress.inputs.named_tables import naming
from seqpress.inputs.static import STATIC
from seqpress.io.times import DAY
from seqpress.nn.config import SequenceConfig
from seqpress.nn.weights import seeded
from seqpress.preprocessing.entities import EntityPreprocessor
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.preprocessing.word_vectors import WordVectors
from seqpress.ragged import AGE, field_input_name, unscaled_name
from seqpress.training.activity import ActivityFit, NoForecast
from seqpress.training.event_fit import EventFit, SeriesFit
from seqpress.training.field_features import fit_text_field, fit_vector_field
from seqpress.training.fit import Fitted, JointData, TrainingData
from seqpress.training.joint_fit import JointFit, Naming
from seqpress.training.named_selection import NamedSelector
from seqpress.training.plain_fit import PlainFit, UnprojectedFit
from seqpress.training.static_fit import StaticFit
from seqpress.training.table_fit import TableFit

FORECAST_COLUMNS = 6  # of the vector, at most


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
            name = field_input_name(table, text.name)
            is_category = text.name in own.fields.order
            with naming(table):
                block = fit_text_field(name, text, is_category, fitted[name], word_vectors, rng)
            blocks.append(block)
        for vector in own.vectors:
            name = field_input_name(table, vector.name)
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


def _naming(
    preprocessor: EntityPreprocessor,
    data: JointData,
    dim: int,
    horizon: float | None,
    rng: np.random.Generator,
    earlier: Fitted | None,
) -> Naming:
    """A continued fit keeps its named columns, and learns its forecast anew if it can."""
    tables = {name: table for name, table in preprocessor.tables.items() if table.keeps_unscaled}
    dated = {name: table for name, table in tables.items() if table.has_shared_clock}
    inputs = data.inputs.take(slice(data.size))
    if earlier:
        forecast = earlier.embedder.forecast
        named = [block for block in earlier.embedder.direct if block is not forecast]
        naming = Naming(None, named, forecast, earlier.embedder.forecast_note)
        if forecast is None:
            return naming
        features = forecast.parts
        horizon = forecast.parameters["horizon"]
    elif not tables:
        return Naming()
    else:
        naming = Naming(NamedSelector(tables, inputs))
        if not dated:
            return naming
        assert naming.selector
        features = naming.selector.for_forecast(dated)
    try:
        activity = ActivityFit(dated, inputs, horizon, rng)
        forecast, note = activity.fit(features, width=min(dim // 16, FORECAST_COLUMNS))
    except NoForecast as reason:
        kept = "The earlier forecast is kept" if earlier else "There is no forecast"
        return naming._replace(forecast_note=f"{kept}: {reason}.")
    return naming._replace(forecast=forecast, forecast_note=note)


def create_fit(
    preprocessor: EntityPreprocessor,
    data: JointData,
    configs: dict[str, SequenceConfig],
    field_blocks: list[Block],
    parameters: dict[str, Any],
    rng: np.random.Generator,
    earlier: Fitted | None,
) -> JointFit:
    """`parameters` are the estimator's."""
    profile = parameters["profile"]
    naming = Naming()
    if profile:
        horizon = parameters["horizon"]
        if horizon is not None and preprocessor.fitted_time:
            horizon = preprocessor.fitted_time.reading.duration(horizon, "horizon") / DAY
        naming = _naming(preprocessor, data, parameters["dim"], horizon, rng, earlier)
    with seeded(int(rng.integers(2**63))):
        tables = [
            _table_fit(name, x, data.table(name, x.layout), configs[name], profile, rng, earlier)
            for name, x in preprocessor.tables.items()
        ]
    for table in tables:
        if naming.forecast and isinstance(table, EventFit):
            unscaled = data.inputs[unscaled_name(table.name)]
            table.learn_silence(unscaled.numbers[:, AGE], naming.forecast.parameters["horizon"])
    kind = UnprojectedFit if isinstance(tables[0], PlainFit) else JointFit
    return kind(data, tables, field_blocks, rng, earlier, naming)

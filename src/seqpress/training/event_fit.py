"""The objectives and blocks of event logs and of series."""

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.block import Block
from seqpress.embedding.filters import FilterStatistics, SeriesShape
from seqpress.embedding.latest import LatestEvents
from seqpress.embedding.lstm import top_features
from seqpress.embedding.statistics import Summary
from seqpress.kernels.filters import THRESHOLDS
from seqpress.nn.config import SequenceConfig
from seqpress.nn.layers import to_device
from seqpress.nn.weights import seeded
from seqpress.ragged import Ragged
from seqpress.training import noise
from seqpress.training.contrast import Contrast
from seqpress.training.default_blocks import cycle_blocks, profile_blocks, recency_blocks
from seqpress.training.fit import Fitted, TrainingData
from seqpress.training.forecast import Forecaster
from seqpress.training.pca import Group
from seqpress.training.screening import screen
from seqpress.training.sequence_fit import SequenceFit
from seqpress.training.silence import SilenceHead

DECODED_STEPS = 24  # of a sequence, while the encoder trains
SCREENED = 2048  # sequences
NOISE_FIELD_WEIGHT = 0.1
TABLE_SCALE = 0.5  # the deviation of an event log's embeddings at the start
EVENT_WEIGHTS = {"lstm_states": 2, "number_statistics": 0.5, "summary": 1.5, "recent_activity": 1}
SERIES_STATES = 0.3
CYCLE_WEIGHT = 0.7


class FieldsFit(SequenceFit):
    """Of categories and numbers, decoded by position.

    `profile` names the number fields, or is None if the LSTM's states are the only features.
    """

    def __init__(
        self,
        name: str,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
        profile: list[str] | None,
    ) -> None:
        super().__init__(name, data, config, rng, earlier)
        self.profile = profile
        self.informative_fields = list(range(len(self.layout.categories)))
        self.add_code_layer()
        self.to_length = nn.Linear(config.context_size, 1)
        self.training_heads.append(self.to_length)

    def denoising_loss(
        self, clean: Ragged, pooled: Tensor, rng: np.random.Generator, training: bool
    ) -> Tensor:
        """Of giving back a stretch of each clean crop, and its length."""
        context = self.context_of(pooled, rng if training else None)
        target = self.target(clean, np.arange(len(pooled)), DECODED_STEPS, rng)
        loss = self.reconstruction_loss(context, target, True, rng, training)
        typical = min(self.layout.length, self.longest_crop)
        relative = np.log(target.lengths / typical, dtype=np.float32)
        error = self.to_length(context)[:, 0] - to_device(relative, context.device)
        return loss + 0.1 * error.square().mean()

    def field_group(self, block: Block) -> Group:
        """For a block that describes one category field."""
        weight = 1.0 if block.parameters["field"] in self.informative_fields else NOISE_FIELD_WEIGHT
        weight /= len(self.informative_fields) ** 0.5
        is_minor = block.name == "category_deviations" or block.parameters.get("order") == 2
        evenness = 0.5 if block.name == "category_shares" else 1.0
        return Group(block.width, 0.8 * weight if is_minor else weight, evenness)


class EventFit(FieldsFit):
    """Besides reconstructing a crop, each state predicts the events that follow."""

    def __init__(
        self,
        name: str,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
        profile: list[str] | None,
    ) -> None:
        super().__init__(name, data, config, rng, earlier, profile)
        fitted = data.fitted
        rows = np.arange(min(len(fitted), SCREENED))
        stretches = noise.stretches(fitted.lengths[rows], 4 * self.longest_crop, rng)
        sample = fitted.crop(rows, *stretches)
        self.informative_fields, ordered = screen(sample, self.layout, rng)
        if not earlier:
            self._initialise_encoder()
        self.auxiliary_head = Forecaster(
            data.sequences, self.layout, config, self.informative_fields
        )
        self.auxiliary_head.prepare(fitted, sample, ordered, rng)
        self.training_heads.append(self.auxiliary_head)
        self.silence_head: SilenceHead | None = None
        self._age = self._mute_age()

    @torch.no_grad()
    def _mute_age(self) -> int | None:
        """Keep the cut-off out of the recurrence. Returns the column that training must blank.

        Weights that start at zero and see only zeros stay so. An earlier model may have others.
        """
        if "age" not in self.layout.clock:
            return None
        column = self.layout.values + self.layout.clock.index("age")
        cells = self.encoder.lstm.stored()[0]
        weights = [x["input"][:, sum(self.config.embedding_widths) + column] for x in cells]
        if not self.earlier:
            for own in weights:
                own.zero_()
        return None if any(own.any() for own in weights) else column

    def learn_silence(self, ages: np.ndarray, horizon: float) -> None:
        """`ages` are those of all its events, in days."""
        with seeded(int(self.rng.integers(2**63))):
            self.silence_head = SilenceHead(
                self.data.sequences, ages, horizon, self.config.hidden_size
            )
        self.training_heads.append(self.silence_head)

    @torch.no_grad()
    def _initialise_encoder(self) -> None:
        """Give the units memories from one event to a typical length, and mute the noise fields."""
        events = self.encoder.events
        informative = set(self.informative_fields)
        for field, table in enumerate(events.tables):
            table *= TABLE_SCALE if field in informative else 0.0
        for field, table in enumerate(events.factors):
            table *= (field in informative) * (len(events.factors) / len(informative)) ** 0.5
        spans = torch.linspace(0, np.log(max(self.layout.length, 4)), self.config.hidden_size)
        for cells in self.encoder.lstm.stored():
            for cell in cells:  # the input gate's bias, then the forget gate's
                cell["input_bias"][: 2 * len(spans)] = torch.cat([-spans, spans])

    def new_blocks(self) -> list[Block]:
        if self.profile is None:
            return [self.lstm_block()]
        profile = profile_blocks(self.layout, self.profile)
        blocks = [self.lstm_block(), *profile, *recency_blocks(self.layout)]
        blocks += filter(None, [self.network.latest])
        return [block for block in blocks if block.width]

    def groups_of(self, block: Block) -> list[Group]:
        if "field" in block.parameters:
            return [self.field_group(block)]
        if isinstance(block, LatestEvents):
            return []
        return [Group(block.width, EVENT_WEIGHTS[block.name])]

    def forecast_directions(self) -> Tensor:
        return self.auxiliary_head.directions()

    def encoder_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        crops = self.crops(rows, rng)
        if self._age is not None:
            crops.noisy.numbers[:, self._age] = 0
        states, pooled = self.encoder(crops.noisy, None, rng if training else None, states=True)
        loss = self.denoising_loss(crops.clean, pooled, rng, training)
        if self.silence_head:
            loss = loss + self.silence_head.loss(states, crops.rows, rng)
        return loss + self.auxiliary_head.loss(states, crops.rows, rng, training)


class SeriesFit(FieldsFit):
    """Besides reconstructing a crop, each of two crops must pick out the other in the batch."""

    WHITENING = 0.7

    def __init__(
        self,
        name: str,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
        profile: list[str] | None,
    ) -> None:
        super().__init__(name, data, config, rng, earlier, profile)
        self.auxiliary_head = Contrast(self.encoder.width)
        self.training_heads.append(self.auxiliary_head)

    def prepare(self, device: torch.device) -> None:
        super().prepare(device)
        if self.layout.clock:  # a step without a row is not odd, and is decoded as any other
            self.decoder.heads.missing_prior.fill_(self.config.never_logit)

    def new_blocks(self) -> list[Block]:
        lstm = self.lstm_block()
        if self.profile is None:
            return [lstm]
        blocks = [lstm, *profile_blocks(self.layout, self.profile, spread="log_spread")]
        blocks += cycle_blocks(self.layout)
        if self.bank:
            mixing = lstm.parameters["weights"]["filter_mix"]
            blocks.append(FilterStatistics(bank=self.bank, filter_mix=mixing))
        return [*blocks, SeriesShape(grid=self.config.grid, channels=self.layout.values)]

    def groups_of(self, block: Block) -> list[Group]:
        if "field" in block.parameters:
            return [self.field_group(block)]
        if isinstance(block, FilterStatistics):
            shares = 2 * THRESHOLDS * block.filters
            return [Group(shares, 1.0), Group(block.width - shares, 0.55)]
        if block.name == "number_statistics":  # one group with the summary, which follows it
            summary = next(x for x in self.blocks if isinstance(x, Summary))
            return [Group(block.width + summary.width, 0.2)]
        if block.name == "cycle_means":
            return [Group(block.width, CYCLE_WEIGHT, evenness=0.0)]
        return [Group(block.width, SERIES_STATES)] if block.name == "lstm_states" else []

    def encoder_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        crops = self.crops(np.tile(rows, 2), rng)
        pooled = self.encoder(crops.noisy, self.bank, rng if training else None).pooled
        loss = self.denoising_loss(crops.clean, pooled[: len(rows)], rng, training)
        return loss + self.auxiliary_head.loss(top_features(pooled))

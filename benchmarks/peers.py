"""The peers that run beside seqpress: aeon's MiniRocket, and pytorch-lifestream's CoLES."""

import time
import warnings

import numpy as np
import polars as pl
import torch

GRU = 256
EMBEDDING = 16
SHORTEST = 9  # steps that MiniRocket needs


def as_panel(events, steps=None):
    """A long table of series as (n, channels, steps); other lengths are resampled to the median."""
    series = [
        part.drop("id", "time").to_numpy().T
        for part in events.sort("id", "time").partition_by("id")
    ]
    steps = steps or max(int(np.median([x.shape[1] for x in series])), SHORTEST)
    grid = np.linspace(0, 1, steps)
    return np.array(
        [[np.interp(grid, np.linspace(0, 1, len(row)), row) for row in x] for x in series],
        np.float32,
    )


def minirocket(seed):
    from aeon.transformations.collection.convolution_based import MiniRocket

    return MiniRocket(random_state=seed, n_jobs=torch.get_num_threads())


class Coles:
    """An encoder over the events' fields and gaps, as pytorch-lifestream's tutorials set it up."""

    def __init__(self, events):
        with warnings.catch_warnings(action="ignore"):
            from ptls.nn import RnnSeqEncoder, TrxEncoder

        fields = events.drop("id", "time")
        categories = [name for name, dtype in fields.schema.items() if dtype == pl.String]
        numbers = [name for name in fields.columns if name not in categories] + ["gap"]
        events = events.sort("id", "time").with_columns(
            pl.col(categories).rank("dense").fill_null(0).cast(pl.Int64),
            event_time=pl.col("time").cast(pl.Int64),
            gap=pl.col("time").cast(pl.Int64).diff().over("id"),
        )
        events = events.with_columns(pl.col(numbers).fill_null(0).cast(pl.Float32))
        self.records = [
            {name: torch.tensor(part[name].to_numpy()) for name in part.columns}
            for part in (x.drop("id", "time") for x in events.partition_by("id"))
        ]
        tables = {name: {"in": events[name].max() + 1, "out": EMBEDDING} for name in categories}
        inputs = TrxEncoder(embeddings=tables, numeric_values=dict.fromkeys(numbers, "log"))
        self.encoder = RnnSeqEncoder(trx_encoder=inputs, hidden_size=GRU, type="gru")

    def cpu_seconds(self, steps):
        """Of so many training steps on 64 entities, 5 slices each. Batching is not counted."""
        from ptls.frames.coles import ColesDataset
        from ptls.frames.coles.losses import ContrastiveLoss
        from ptls.frames.coles.sampling_strategies import HardNegativePairSelector
        from ptls.frames.coles.split_strategy import SampleSlices

        typical = int(np.median([len(x["gap"]) for x in self.records]))
        slices = SampleSlices(5, min(15, max(typical // 4, 1)), 75)
        data = ColesDataset(self.records, slices)
        rng = np.random.default_rng(0)
        loss = ContrastiveLoss(0.5, HardNegativePairSelector(5))
        optimizer = torch.optim.Adam(self.encoder.parameters())
        seconds = 0.0
        for _ in range(steps):
            batch, owners = data.collate_fn([data[i] for i in rng.choice(len(data), 64, False)])
            start = time.process_time()
            optimizer.zero_grad()
            loss(torch.nn.functional.normalize(self.encoder(batch)), owners).backward()
            optimizer.step()
            seconds += time.process_time() - start
        return seconds

    def sorted_batches(self, size):
        from ptls.data_load.utils import collate_feature_dict

        records = sorted(self.records, key=lambda record: len(record["gap"]))
        return [
            collate_feature_dict(records[at : at + size]) for at in range(0, len(records), size)
        ]

    @torch.inference_mode()
    def encode(self, batches):
        self.encoder.eval()
        return torch.cat([self.encoder(batch) for batch in batches])

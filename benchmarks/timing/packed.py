"""Whole fits and transforms beside a plain packed `nn.LSTM` autoencoder, on CUDA if there is one.

Both have 128 units, and take as many steps on batches of 48 sequences of up to 96 events. A fit's
rate counts the events that pass through an LSTM, the encoder's or the decoder's, with a gradient.
"""

from functools import partial

import numpy as np
import polars as pl
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils.rnn import pack_padded_sequence

from seqpress import SequenceAutoencoder
from seqpress.nn.lstm import RaggedLSTM
from timing import samples
from timing.clock import best_of, heading, row, seconds

EVENTS = 1_000_000
STEPS = 1000
BATCH = 48
CROP = 96
HIDDEN = 128
WIDTH = 32
CATEGORIES = "action", "item"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Plain(nn.Module):
    def __init__(self, events):
        super().__init__()
        self.kinds = [pl.Enum(events[name].unique().sort()) for name in CATEGORIES]
        sizes = [len(kind.categories) for kind in self.kinds]
        self.tables = nn.ModuleList(nn.Embedding(size, WIDTH) for size in sizes)
        self.encoder, self.decoder = (nn.LSTM(2 * WIDTH + 2, HIDDEN) for _ in range(2))
        self.heads = nn.ModuleList(nn.Linear(HIDDEN, size) for size in (*sizes, 2))
        self.trained = 0

    def read(self, events):
        events = events.sort("user", "at")
        gap = pl.col("at").diff().dt.total_hours().clip(0).fill_null(0)
        codes = (
            pl.col(x).cast(kind).to_physical().cast(pl.Int64)
            for x, kind in zip(CATEGORIES, self.kinds, strict=True)
        )
        self.codes = events.select(codes).to_torch().to(DEVICE)
        self.numbers = events.select(pl.col("amount").log1p(), gap.log1p()).to_torch()
        self.numbers = self.numbers.float().to(DEVICE)
        self.lengths = events["user"].rle().struct["len"].cast(pl.Int64).to_torch()
        self.starts = self.lengths.cumsum(0) - self.lengths

    def rows(self, ids, most=None):
        lengths = self.lengths[ids].clamp(max=most) if most else self.lengths[ids]
        padded = self.starts[ids] + torch.arange(lengths.max())[:, None]
        return pack_padded_sequence(padded, lengths, enforce_sorted=False).to(DEVICE)

    def inputs(self, rows, back=0):
        at = rows.data - back
        parts = [table(self.codes[at, i]) for i, table in enumerate(self.tables)]
        return rows._replace(data=torch.cat([*parts, self.numbers[at]], 1))

    def fit(self, events, steps):
        self.to(DEVICE).read(events)
        adam = torch.optim.Adam(self.parameters(), fused=True)
        self.trained = 0
        for _ in range(steps):
            rows = self.rows(torch.randint(len(self.lengths), (BATCH,)), CROP)
            states, _ = self.decoder(self.inputs(rows, 1), self.encoder(self.inputs(rows))[1])
            *logits, numbers = (head(states.data) for head in self.heads)
            losses = map(cross_entropy, logits, self.codes[rows.data].T)
            loss = sum(losses, mse_loss(numbers, self.numbers[rows.data]))
            adam.zero_grad()
            loss.backward()
            adam.step()
            self.trained += 2 * len(rows.data)
        return loss.item()

    @torch.no_grad()
    def transform(self, events, size):
        self.read(events)
        batches = self.lengths.argsort().split(size)
        return torch.cat([self.encoder(self.inputs(self.rows(x)))[1][1][0] for x in batches]).cpu()


def _counted_fit(model, events):
    counts = []

    def count(module, arguments):
        if isinstance(module, RaggedLSTM) and torch.is_grad_enabled():
            counts.append(arguments[1][-1])

    with nn.modules.module.register_module_forward_pre_hook(count):
        elapsed = seconds(partial(model.fit, events))
    return np.sum(counts) / elapsed


def run(_):
    where = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    print(f"\nMillions of events a second on {where}.")
    heading("Work", "seqpress", "Packed nn.LSTM", "Ratio")
    events = samples.events(EVENTS)
    model = SequenceAutoencoder("user", "at", max_steps=2, patience=None, verbose=False)
    model.fit(events.head(10_000))
    (plain := Plain(events)).fit(events, 2)
    ours = _counted_fit(model.set_params(max_steps=STEPS), events)
    elapsed = seconds(partial(plain.fit, events, STEPS))
    row("fit", ours / 1e6, plain.trained / elapsed / 1e6, ours * elapsed / plain.trained)
    sizes = (partial(plain.transform, events, size) for size in (256, 1024, 8192))
    ours, *theirs = best_of(3, partial(model.transform, events), *sizes)
    row("transform", EVENTS / 1e6 / ours, EVENTS / 1e6 / min(theirs), min(theirs) / ours)

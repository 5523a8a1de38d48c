"""The LSTM kernel beside nn.LSTM and ONNX Runtime, both bucketed by length, on the same weights.

The work is 4,096 sequences of log-normal length (median 36, at most 600): LSTM, then max pooling.
A training step adds the backward pass and Adam, on batches of 64. Inputs are tokens with a
32-wide embedding, or 32 dense numbers. The peers' batches are padded before the clock starts; for
inference each gets the best of several batch sizes.
"""

import io
import warnings
from functools import partial

import numpy as np
import onnxruntime
import torch
from numba import njit, prange
from torch.nn.utils.rnn import pad_sequence

from seqpress.embedding.event_inputs import Inputs, Lookup
from seqpress.kernels.lstm import MAX
from seqpress.kernels.matmul import multiply
from seqpress.kernels.runtime import aligned
from seqpress.kernels.simd import PANEL, ROWS
from seqpress.nn.lstm import RaggedLSTM
from seqpress.ragged import offsets_of
from timing.clock import best_of, heading, row

COUNT = 4096
TOKENS = 200
WIDTH = 32
BATCH = 64
ROUNDS = 3
DEPTH = 96
REPEATS = 400_000


@njit(parallel=True)
def _products(memory):
    for worker in prange(len(memory)):
        own = memory[worker]
        for _ in range(REPEATS):
            result = (own, 0, PANEL, 1)
            left = (own, ROWS * PANEL, DEPTH, 1)
            multiply(result, left, (own, 4 * ROWS * PANEL, PANEL, 1), ROWS, DEPTH)


def peak():
    """Float32 operations a second of nothing but multiply-adds on the L1 cache, on all threads."""
    workers = torch.get_num_threads()
    memory = aligned(workers * (4 * ROWS + DEPTH) * PANEL).reshape(workers, -1)
    memory[:] = 0
    return workers * REPEATS * 2 * ROWS * DEPTH * PANEL / best_of(10, partial(_products, memory))[0]


class Pooled(torch.nn.Module):
    def __init__(self, embed, lstm):
        super().__init__()
        self.embed = embed
        self.lstm = lstm

    def forward(self, x, padding):
        return self.lstm(self.embed(x))[0].masked_fill(padding, -1).amax(0)


def _session(module, example):
    file = io.BytesIO()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    axes = {0: "steps", 1: "batch"}
    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": ["x", "padding"], "dynamic_axes": {"x": axes, "padding": axes}}
        torch.onnx.export(module, example, file, dynamo=False, **names)
    return onnxruntime.InferenceSession(file.getvalue(), options)


def compare(hidden, tokens, ceiling):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    lengths = rng.lognormal(3.6, 0.9, COUNT).astype(int).clip(1, 600)
    data = [torch.randint(TOKENS, (n,)) if tokens else torch.randn(n, WIDTH) for n in lengths]
    ours = RaggedLSTM(WIDTH, hidden)
    embed = torch.nn.Embedding(TOKENS, WIDTH) if tokens else torch.nn.Identity()
    theirs = Pooled(embed, ours.cells[0])
    adam = torch.optim.Adam(theirs.parameters(), lr=1e-5, fused=True)

    def padded(ids):
        x = pad_sequence([data[i] for i in ids])
        return x, (torch.arange(len(x))[:, None] >= torch.tensor(lengths[ids]))[..., None]

    session = _session(theirs, padded(np.arange(BATCH)))

    def kernel(ids):
        flat = torch.cat([data[i] for i in ids])
        offsets = offsets_of(lengths[ids])
        inputs = Inputs([], flat)
        if tokens:
            inputs = Inputs([Lookup(embed.weight, flat.numpy())], torch.empty(len(flat), 0))
        return lambda: ours(inputs, offsets).pooled[:, 0, 0, MAX]

    def bucketed(ids):
        return partial(theirs, *padded(ids))

    def runtime(ids):
        feed = {name: x.numpy() for name, x in zip(("x", "padding"), padded(ids), strict=True)}
        return lambda: torch.from_numpy(session.run(None, feed)[0])

    @torch.no_grad()
    def infer(work):
        for batch in work:
            batch()

    def train(work):
        for batch in work:
            adam.zero_grad()
            batch().square().mean().backward()
            adam.step()

    def rates(task, sizes):
        """Millions of events a second. `sizes` has each method's batch sizes."""
        runs = [(method, size) for method, own in sizes.items() for size in own]
        works = [
            partial(
                task,
                [
                    method(x)
                    for x in np.split(
                        np.arange(COUNT) if method is kernel else np.argsort(-lengths),
                        COUNT // size,
                    )
                ],
            )
            for method, size in runs
        ]
        times = best_of(ROUNDS, *works)
        return [
            lengths.sum() / 1e6 / min(t for t, run in zip(times, runs, strict=True) if run[0] is x)
            for x in sizes
        ]

    with torch.no_grad():
        for method in (bucketed, runtime):
            ids = np.arange(BATCH)
            torch.testing.assert_close(kernel(ids)(), method(ids)(), atol=1e-4, rtol=0)
    own, *peers = rates(
        infer, {kernel: (1024, 4096), bucketed: (32, 64, 128, 256), runtime: (32, 128)}
    )
    used = own * 1e6 * 8 * hidden * (hidden + WIDTH * (not tokens)) / ceiling
    trained = rates(train, {kernel: (BATCH,), bucketed: (BATCH,)})
    row(
        hidden,
        "tokens" if tokens else "dense",
        own,
        *peers,
        own / max(peers),
        f"{used:.0%}",
        *trained,
        trained[0] / trained[1],
    )


def run(_):
    ceiling = peak()
    print(f"\nMillions of events a second. The float32 peak is {ceiling / 1e9:.0f} GFLOP/s.")
    heading(
        "Hidden",
        "Input",
        "Inference",
        "nn.LSTM",
        "ONNX Runtime",
        "Ratio",
        "Of peak",
        "Training",
        "nn.LSTM",
        "Ratio",
    )
    for hidden in (64, 128, 256):
        for tokens in (True, False):
            compare(hidden, tokens, ceiling)

"""Time the LSTM kernel beside nn.LSTM, bucketed by length and packed, on the same weights.

The work is 4,096 sequences of log-normal length (median 36, at most 600): LSTM, then max pooling.
A training step adds the backward pass and Adam, on batches of 64. Inputs are tokens with a
32-wide embedding, or 32 dense numbers. nn.LSTM's batches are padded or packed before the clock
starts; for inference it gets the best of several batch sizes. Figures are the best of 5
rounds, or of 2 for the slow packed form.

Usage: python benchmarks/kernel.py [HIDDEN...]
"""

import sys
import time

import numpy as np
import torch
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence, pad_sequence

from seqpress.model.layers import Inputs, Lookup
from seqpress.model.lstm import MAX, RaggedLSTM
from seqpress.ragged import offsets_of

COUNT, TOKENS, WIDTH, BATCH, ROUNDS = 4096, 200, 32, 64, 5


def compare(hidden, tokens):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    lengths = rng.lognormal(3.6, 0.9, COUNT).astype(int).clip(1, 600)
    data = [torch.randint(TOKENS, (n,)) if tokens else torch.randn(n, WIDTH) for n in lengths]
    ours = RaggedLSTM(WIDTH, hidden)
    lstm, embed = (
        ours.cells[0],
        torch.nn.Embedding(TOKENS, WIDTH) if tokens else torch.nn.Identity(),
    )
    adam = torch.optim.Adam([*lstm.parameters(), *embed.parameters()], lr=1e-5, fused=True)

    def kernel(ids):
        flat, offsets = torch.cat([data[i] for i in ids]), offsets_of(lengths[ids])
        inputs = Inputs([], flat)
        if tokens:
            inputs = Inputs([Lookup(embed.weight, flat.numpy())], torch.empty(len(flat), 0))
        return lambda: ours(inputs, offsets).pooled[:, 0, 0, MAX]

    def bucketed(ids):
        x = pad_sequence([data[i] for i in ids])
        padding = (torch.arange(len(x))[:, None] >= torch.tensor(lengths[ids]))[..., None]
        return lambda: lstm(embed(x))[0].masked_fill(padding, -1).amax(0)

    def packed(ids):
        x = pack_sequence([data[i] for i in ids], enforce_sorted=False)

        def run():
            states = lstm(x._replace(data=embed(x.data)))[0]
            return pad_packed_sequence(states, padding_value=-1)[0].amax(0)

        return run

    def batches(method, size):
        order = np.argsort(-lengths) if method is bucketed else np.arange(COUNT)
        return [method(ids) for ids in np.split(order, COUNT // size)]

    @torch.no_grad()
    def infer(work):
        for batch in work:
            batch()

    def train(work):
        for batch in work:
            adam.zero_grad()
            batch().square().mean().backward()
            adam.step()

    with torch.no_grad():
        ids = np.arange(BATCH)
        for method in (bucketed, packed):
            torch.testing.assert_close(kernel(ids)(), method(ids)(), atol=1e-4, rtol=0)

    for task, sizes in ((infer, (32, 64, 128, 256, 1024)), (train, (BATCH,))):
        runs = [
            (m.__name__, batches(m, size)) for m in (kernel, bucketed, packed) for size in sizes
        ]
        best = {}
        for turn in range(ROUNDS):
            for name, work in runs:
                if name == "packed" and turn >= 2:
                    continue
                start = time.perf_counter()
                task(work)
                best[name] = max(best.get(name, 0), lengths.sum() / (time.perf_counter() - start))
        rates = " | ".join(f"{rate / 1e6:.3f}" for rate in best.values())
        ratios = " | ".join(f"{best['kernel'] / best[name]:.2f}" for name in ("bucketed", "packed"))
        inputs = "tokens" if tokens else "dense"
        print(f"| {task.__name__} | {inputs} | {hidden} | {rates} | {ratios} |", flush=True)


if __name__ == "__main__":
    print(f"Millions of events a second, on {torch.get_num_threads()} threads\n")
    print("| Work | Input | Hidden | Kernel | Bucketed | Packed | x bucketed | x packed |")
    print("|---" * 8 + "|")
    for tokens in (True, False):
        for hidden in map(int, sys.argv[1:] or (64, 128, 256)):
            compare(hidden, tokens)

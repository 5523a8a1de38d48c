"""TextAutoencoder's quality, decoding and speed, beside TF-IDF + SVD and all-MiniLM-L6-v2.

Each data set is a folder with texts.parquet (id, text, label, split); see probe.py.
Usage: python benchmarks/text.py DATA_FOLDER [quality] [speed]
"""

import re
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import torch
from probe import DataSet
from sentence_transformers import SentenceTransformer

from seqpress import TextAutoencoder
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.preprocessing.aggregates import text_topics

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LANGUAGES = {"banking77": "en", "clinc150": "en", "review_sentences": "en", "waimai_zh": "zh"}


def words(text):
    return re.findall(r"[a-z0-9]+|\S", text.lower())


def edits(left, right):
    row = list(range(len(right) + 1))
    for i, a in enumerate(left):
        diagonal = row[0]
        row[0] = i + 1
        for j, b in enumerate(right):
            diagonal, row[j + 1] = row[j + 1], min(row[j + 1] + 1, row[j] + 1, diagonal + (a != b))
    return row[-1]


def decoding(model, data):
    """One minus the word error rate, on test texts of up to 12 words, marks or Chinese signs."""
    short = [text for text in data.inputs.filter(~data.train) if len(words(text)) <= 12]
    wrong = sum(map(edits, map(words, short), map(words, model.reconstruct(short))))
    return 1 - wrong / sum(len(words(text)) for text in short)


def quality(folder):
    print("| Data set | Method | Accuracy | Words decoded | Seconds to fit |\n" + "|---" * 5 + "|")
    for name, language in LANGUAGES.items():
        data = DataSet(folder / name)
        lsa = text_topics(data.fitted)
        print(f"| {name} | TF-IDF + SVD | {data.score(lsa.transform(data.inputs)):.4f} | | |")
        for vectors in (None, MINILM) if language == "en" else (None,):
            start = time.perf_counter()
            model = TextAutoencoder(word_vectors=vectors, verbose=False).fit(data.fitted)
            seconds = time.perf_counter() - start
            score = data.score(model.transform(data.inputs))
            method = "seqpress, MiniLM's token table" if vectors else "seqpress"
            figures = f"{score:.4f} | {decoding(model, data):.3f} | {seconds:.0f}"
            print(f"| {name} | {method} | {figures} |", flush=True)
        if language == "en":
            score = data.score(
                SentenceTransformer(MINILM).encode(data.inputs.to_list(), batch_size=64)
            )
            print(f"| {name} | all-MiniLM-L6-v2 | {score:.4f} | | |", flush=True)


class Bucketed(torch.nn.Module):
    """Stands in for the kernel: the same weights on nn.LSTM, in batches of one length each."""

    def __init__(self, weights):
        super().__init__()
        self.table = torch.tensor(weights["events"]["embeddings"][0])
        (cells,) = weights["layers"]
        hidden = cells[0]["recurrent"].shape[1]
        self.lstm = torch.nn.LSTM(self.table.shape[1], hidden, bidirectional=True)
        ours = [array for cell in cells for array in cell.values()]
        for theirs, array in zip(self.lstm.parameters(), ours, strict=True):
            theirs.data = torch.tensor(array)

    @torch.no_grad()
    def forward(self, batch):
        table = self.table
        tokens = batch.events.codes[:, 0]
        offsets = batch.events.offsets
        lengths = np.diff(offsets)
        pooled = torch.zeros(len(lengths), 1, 2, 4, self.lstm.hidden_size)
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            x = torch.nn.functional.embedding(
                torch.from_numpy(tokens[offsets[rows] + np.arange(length)[:, None]]), table
            )
            states, (last, cell) = self.lstm(x)
            states = states.unflatten(2, (2, -1))
            slots = cell.transpose(0, 1), last.transpose(0, 1), states.mean(0), states.amax(0)
            pooled[rows, 0] = torch.stack(slots, 2)
        return pooled.numpy()


def speed(folder):
    data = DataSet(folder / "banking77")
    texts = data.inputs.to_list()
    model = TextAutoencoder(max_steps=50, verbose=False).fit(data.fitted)

    def rate(work, repeat):
        return len(texts) / min(timeit.repeat(lambda: work(texts), number=1, repeat=repeat))

    expected = model.transform(texts)
    ours = rate(model.transform, 9)
    block = model.embedder_.block(LstmStates)
    block.pooled = Bucketed(block.parameters["weights"])
    np.testing.assert_allclose(model.transform(texts), expected, atol=1e-3)
    bucketed = rate(model.transform, 9)
    minilm = SentenceTransformer(MINILM)
    theirs = max(
        rate(lambda x, size=size: minilm.encode(x, batch_size=size), 1) for size in (64, 256)
    )
    print(f"Texts a second: seqpress {ours:,.0f}")
    print(f"on bucketed nn.LSTM {bucketed:,.0f} ({ours / bucketed:.2f} x)")
    print(f"all-MiniLM-L6-v2 {theirs:,.0f} ({ours / theirs:.0f} x)")


if __name__ == "__main__":
    for part in (quality, speed):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))

"""Pretrained word vectors: a text file, a matrix with its words, or a Hugging Face model."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from safetensors import safe_open

from seqpress.errors import SeqpressError
from seqpress.io.files import read_text
from seqpress.io.paths import suffix
from seqpress.io.readers import is_path
from seqpress.io.tensors import without_tensors
from seqpress.preprocessing.tokens import Tokens

TABLE = re.compile(
    r"(^|\.)(word_embeddings|embed_tokens|embed_in|wte|shared|embeddings?)(\.weight)?$"
)


class WordVectors(NamedTuple):
    matrix: np.ndarray
    words: list[str]
    tokens: Tokens | None = None  # a Hugging Face model brings its own tokenizer

    def rows_for(self, tokens: Tokens, used: np.ndarray) -> np.ndarray:
        """A row per token, NaN where there is none. The same letter case is preferred.

        `used` is the codes that occur in the texts.
        """
        if tokens is self.tokens:
            return self.matrix
        numbered = list(enumerate(self.words))[::-1]
        index = {word.lower(): i for i, word in numbered} | {word: i for i, word in numbered}
        rows = np.array([index.get(token.strip(), -1) for token in tokens.vocabulary], int)
        if not (rows[used[used < len(rows)]] >= 0).any():
            raise SeqpressError("word_vectors has no word in common with the texts.")
        return np.where(rows[:, None] >= 0, self.matrix[rows], np.float32(np.nan))


def _from_text(path: Path) -> WordVectors:
    if suffix(path) == ".bin":
        raise SeqpressError(
            f"{path} is in the binary format of word2vec or fastText, and seqpress reads their "
            "text format. Save it as that, with gensim's save_word2vec_format(binary=False)."
        )
    lines = pl.Series(read_text(path).split("\n")).str.strip_chars_end(" \t")
    header = bool(re.fullmatch(r"\d+ \d+", lines[0]))  # word2vec's: the count and the width
    table = (
        lines.to_frame("line")
        .with_row_index("number", 1)[int(header) :]
        .filter(pl.col("line") != "")
    )
    cells = table["line"].str.replace_all("\t", " ", literal=True).str.split(" ")
    width = len(cells[0]) - 1 if len(cells) else 0
    numbers = cells.list.tail(width).cast(pl.List(pl.Float32), strict=False)
    bad = (cells.list.len() <= width) | (numbers.list.drop_nulls().list.len() < width)
    if width < 1 or bad.any():
        line = table["number"].filter(bad)[0] if width else 1
        raise SeqpressError(f"Line {line:,} of {path} is not a word and {width or 'its'} numbers.")
    words = pl.select(
        pl.lit(cells).list.head(pl.lit(cells).list.len() - width).list.join(" ")
    ).to_series()
    return WordVectors(numbers.list.to_array(width).to_numpy(writable=True), words.to_list())


def _from_hugging_face(name: str) -> WordVectors:
    from huggingface_hub import hf_hub_download

    folder = Path(name).expanduser()
    try:
        tokenizer, weights = (
            folder / file if folder.is_dir() else hf_hub_download(name, file)
            for file in ("tokenizer.json", "model.safetensors")
        )
        spec = Path(tokenizer).read_text("utf-8")
        with safe_open(weights, "pt") as file:  # NumPy has no bfloat16
            key = next(filter(TABLE.search, file.keys()), "a token table")
            matrix = file.get_tensor(key).float().numpy()
        tokens = Tokens.from_spec(spec, len(matrix))
    except Exception as error:  # tokenizers raises bare ones
        cause = str(error).strip().partition("\n")[0]
        raise SeqpressError(
            f'word_vectors "{name}" is not a file, nor a Hugging Face model or folder with '
            f"tokenizer.json and model.safetensors: {cause}"
        ) from error
    return WordVectors(matrix, tokens.vocabulary, tokens)


def read_word_vectors(source: Any) -> WordVectors:
    source = without_tensors(source)
    if is_path(source):
        path = Path(source).expanduser()
        if not path.is_file() and path.suffix.lower() in (".txt", ".vec"):
            raise SeqpressError(f"There is no file {source}.")
        vectors = _from_text(path) if path.is_file() else _from_hugging_face(os.fspath(source))
    elif isinstance(source, tuple | list) and len(source) == 2 and np.ndim(source[0]) == 2:
        matrix, words = source
        words = sorted(words, key=words.__getitem__) if isinstance(words, dict) else words
        vectors = WordVectors(np.array(matrix, np.float32), list(map(str, words)))
    else:
        raise SeqpressError(
            "word_vectors must be a file, a model's name or folder, or (matrix, words)."
        )
    if len(vectors.words) != len(vectors.matrix) or not np.isfinite(vectors.matrix).all():
        raise SeqpressError("word_vectors needs one row of finite numbers for each word.")
    return vectors

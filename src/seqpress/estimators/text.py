"""The estimator for short texts."""

import copy
import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import torch
from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder, seeded
from seqpress.estimators.parameters import seed_of
from seqpress.estimators.study import Study
from seqpress.estimators.text_study import TextStudy
from seqpress.inputs import sampling
from seqpress.inputs.ids import id_type_of
from seqpress.inputs.texts import Texts, read_texts
from seqpress.nn.lstm import CELL, LAST
from seqpress.nn.sequence import batch_slices
from seqpress.nn.text import TextArchitecture, TextFitting, TextModel
from seqpress.preprocessing.tokens import Tokens
from seqpress.preprocessing.word_vectors import read_word_vectors
from seqpress.ragged import Layout, Ragged, concatenate

EMBEDDING = 128
STEPS = 3000
CHARACTERS_PER_TOKEN = 4  # roughly; for choosing a sample before there is a tokenizer


class States(NamedTuple):
    """The encoder's final states, each (texts, layers, directions, hidden_size)."""

    hidden: np.ndarray
    cell: np.ndarray


class TextAutoencoder(Autoencoder):
    """Turns each text into `dim` numbers, without labels, and such vectors back into text.

    The input is strings, token lists, a .txt file of one text a line, or a table with a `text`
    column. Results follow its order. docs/text.md describes every parameter.
    """

    tokens_: Tokens
    id_type_: str | None
    _live_parameters = ("prefix", "id", "text")

    def __init__(
        self,
        text: str | None = None,
        id: str | None = None,
        *,
        dim: int = 256,
        encoding: str | None = None,
        vocabulary_size: int = 30_000,
        min_frequency: int = 2,
        word_vectors: Any = None,
        freeze_word_vectors: bool = True,
        share_weights: bool = True,
        hidden_size: int = 128,
        layers: int = 1,
        bidirectional: bool = True,
        dropout: float = 0.0,
        noise: float = 0.2,
        decoder_dropout: float = 0.1,
        optimizer: str = "adam",
        learning_rate: float = 0.003,
        weight_decay: float = 0.01,
        clip_norm: float | None = 1.0,
        batch_size: int = 64,
        max_steps: int | None = None,
        max_epochs: float | None = None,
        max_seconds: float | None = None,
        validation_fraction: float = 0.05,
        validate_every: int = 200,
        patience: int | None = 5,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float = 60.0,
        resume: bool = False,
        warm_start: bool = False,
        log_dir: str | os.PathLike[str] | None = None,
        prefix: str = "text_",
        random_state: int | None = 0,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Learn from `X`; `y` is ignored. `validation` takes the place of a split."""
        self._fit(X, validation)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, validation: Any = None) -> Any:
        """`fit`, then `transform`, reading `X` once."""
        return self._vectors(self._fit(X, validation)(), X)

    def _fit(self, given: Any, validation: Any) -> Callable[[], Study]:
        self._check()
        warm = self._is_warm()
        found = self._read(given, self.id_type_ if warm else None, fitting=not warm)
        id_type = None if found.keys is None else id_type_of(found.keys.to_series())
        rng = np.random.default_rng(seed_of(self.random_state))
        texts = self._sample(found, sampling.SEQUENCES)
        pretrained = None
        if self.word_vectors is not None and not warm:
            pretrained = read_word_vectors(self.word_vectors)
        known = pretrained.words if pretrained else []
        tokens = self.tokens_ if warm else pretrained and pretrained.tokens
        tokens = tokens or Tokens.fit(texts, self.vocabulary_size, self.min_frequency, known)
        data = tokens.encode(texts)
        self._log(f"Fitting on {len(data.codes):,} tokens in {len(data):,} texts.")
        self._log(tokens.describe(self.text))
        own = len(data)
        split = sampling.split(tokens.joined(texts), self.validation_fraction)
        if validation is not None:
            held_out = tokens.encode(self._sample(self._read(validation, None), sampling.VALIDATED))
            data = concatenate([data, held_out])
            split = own

        shape = TextArchitecture(
            self.dim,
            self.hidden_size,
            self.layers,
            self.bidirectional,
            self.dropout,
            self.noise,
            self.decoder_dropout,
            profile=True,
            filters=0,
            cell=False,
            embedding=pretrained.matrix.shape[1] if pretrained else EMBEDDING,
            shared=self.share_weights,
            pretrained=bool(pretrained),
            frozen=bool(pretrained) and self.freeze_word_vectors,
        )
        with seeded(int(rng.integers(2**63))):
            network = copy.deepcopy(self.network_) if warm else TextModel(_layout(tokens), shape)
        if pretrained:
            network.start_from(pretrained.rows_for(tokens, data.codes))
        if not warm:
            network.bag.fit(data.take(slice(own)), tokens.spellings(), rng)
        study = partial(self._open, found)
        self._learn(tokens, network, data, split, own, rng, warm, study, id_type)
        return study

    def _learn(
        self,
        tokens: Tokens,
        network: TextModel,
        data: Ragged,
        split: int,
        own: int,
        rng: np.random.Generator,
        warm: bool = False,
        shown: Callable[[], Study] | None = None,
        id_type: str | None = None,
    ) -> None:
        with seeded(int(rng.integers(2**63))):
            fitting = TextFitting(network, data, split, own, rng, warm=warm)
        self._train(fitting, STEPS, shown, tokens_=tokens, id_type_=id_type)

    def transform(self, X: Any) -> Any:
        """An (n, dim) array; for a table and a model with `id`, a frame that starts with the id."""
        return self._vectors(self._study(X), X)

    def inverse_transform(self, vectors: Any, *, max_length: int | None = None) -> list[str]:
        """Decode greedily, to the end symbol or `max_length` tokens (the longest fitted text's)."""
        codes, _ = self._read_vectors(vectors)
        parameters.check({"max_length": max_length})
        network = self._network()
        bounds = np.full(len(codes), max_length or int(network.length_range[1]))
        decoded = (network.decode(codes[part], bounds[part]) for part in batch_slices(bounds))
        return [text for batch in decoded for text in self.tokens_.decode(batch)]

    def reconstruct(self, X: Any, *, max_length: int | None = None) -> list[str]:
        """Each text as it is decoded from its own vector."""
        return self.inverse_transform(self.transform(X), max_length=max_length)

    def anomaly_score(self, X: Any, *, causes: int = 0) -> Any:
        """The decoder's mean loss per token, given the text's vector; higher is stranger.

        With `causes`, a frame that names up to so many tokens for each text.
        """
        return self._scores(self._study(X), causes, X)

    def final_states(self, X: Any) -> States:
        """The encoder's raw states after the last token; backwards, after the first."""
        with torch.no_grad():
            outputs = torch.cat(
                [self.network_.encoder(x, None).pooled.cpu() for x in self._study(X).batches()]
            )
        return States(outputs[..., LAST, :].numpy(), outputs[..., CELL, :].numpy())

    def describe(self) -> str:
        """How the texts were read."""
        check_is_fitted(self)
        return self.tokens_.describe(self.text)

    def _sample(self, found: Texts, most: int) -> pl.Series:
        texts = found.texts
        joined = Tokens.joined(texts)
        sizes = -(-joined.str.len_chars().to_numpy().astype(np.int64) // CHARACTERS_PER_TOKEN)
        if not sizes.any():
            raise SeqpressError("There is no text to learn from: the input is empty.")
        return texts.gather(sampling.choose(joined, sizes, most))

    def _read(self, data: Any, id_type: str | None, fitting: bool = False) -> Texts:
        return read_texts(
            data,
            column=self.text,
            id=self.id,
            id_type=id_type,
            fitting=fitting,
            dialect=self._dialect,
            log=self._log,
        )

    def _study(self, data: Any) -> TextStudy:
        check_is_fitted(self)
        return self._open(self._read(data, self.id_type_))

    def _open(self, found: Texts) -> TextStudy:
        self._network()
        data = self.tokens_.encode(found.texts)
        unknown = len(self.tokens_.vocabulary)
        if unseen := np.count_nonzero(data.codes == unknown):
            self._log(
                f"{unseen:,} of {len(data.codes):,} tokens are unseen; they count as unknown."
            )
        return TextStudy(self, found, data)

    def _column_names(self) -> list[str]:
        return self.network_.column_names([])

    def _state(self) -> dict[str, Any]:
        return {
            "tokens": asdict(self.tokens_),
            "architecture": asdict(self.network_.shape),
            "id_type": self.id_type_,
        }

    def _rebuild(self, state: dict[str, Any]) -> None:
        self.tokens_ = Tokens(**state["tokens"])
        self.id_type_ = state["id_type"]
        self.network_ = TextModel(_layout(self.tokens_), TextArchitecture(**state["architecture"]))


def _layout(tokens: Tokens) -> Layout:
    return Layout(
        [len(tokens.vocabulary) + 2], values=0, clock=[], series=False, length=1, text=True
    )

"""The estimator for short texts."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from seqpress.embedding.block import Batch
from seqpress.embedding.lstm import final_states
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.embedding.text_blocks import TextContent
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Setup
from seqpress.estimators.documentation import documented
from seqpress.estimators.meanings import example_rows
from seqpress.estimators.parameters import Names, names
from seqpress.estimators.rowwise import RowwiseAutoencoder
from seqpress.inputs import sampling
from seqpress.inputs.ids import id_type_of
from seqpress.inputs.roles import Request
from seqpress.inputs.texts import Texts, read_texts
from seqpress.io.joined_ids import joined_name
from seqpress.io.table import silent
from seqpress.nn.config import SequenceConfig, text_config
from seqpress.nn.stored import StoredSequenceNetwork
from seqpress.preprocessing.texts import TextDataset, TextPreprocessor
from seqpress.preprocessing.tokens import Tokens
from seqpress.preprocessing.word_vectors import WordVectors, read_word_vectors
from seqpress.ragged import ONLY_TABLE, RaggedDict, concatenate

if TYPE_CHECKING:
    from seqpress.training.fit import Fit, Fitted

EMBEDDING = 128
STEPS = 3000
CHARACTERS_PER_TOKEN = 4  # roughly; for choosing a sample before there is a tokenizer


class States(NamedTuple):
    """The encoder's final states, each (texts, layers, directions, hidden_size)."""

    hidden: np.ndarray
    cell: np.ndarray


def _sample(texts: pl.Series, most: int) -> pl.Series:
    joined = Tokens.joined(texts)
    sizes = -(-joined.str.len_chars().to_numpy().astype(np.int64) // CHARACTERS_PER_TOKEN)
    if not sizes.any():
        raise SeqpressError("There is no text to learn from: the input is empty.")
    return texts.gather(sampling.choose(joined, sizes, most))


@documented(
    noise="The share of tokens that training deletes, and of those that it masks.",
    max_steps="The training budget in steps; 3,000 if no budget is given.",
)
class TextAutoencoder(RowwiseAutoencoder):
    """Turns each text into `dim` numbers, without labels, and such vectors back into text.

    The input is strings, token lists, a .txt file of one text a line, or a table with a `text`
    column. Results follow its order.
    """

    stored_types = (TextPreprocessor, StoredSequenceNetwork, SequenceConfig)
    live_parameters = ("prefix", "id", "text")

    preprocessor_: TextPreprocessor

    def __init__(
        self,
        text: str | None = None,
        id: Names = None,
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
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self.text = text
        self.id = id
        self.dim = dim
        self.encoding = encoding
        self.vocabulary_size = vocabulary_size
        self.min_frequency = min_frequency
        self.word_vectors = word_vectors
        self.freeze_word_vectors = freeze_word_vectors
        self.share_weights = share_weights
        self.hidden_size = hidden_size
        self.layers = layers
        self.bidirectional = bidirectional
        self.dropout = dropout
        self.noise = noise
        self.decoder_dropout = decoder_dropout
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.clip_norm = clip_norm
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.max_epochs = max_epochs
        self.max_seconds = max_seconds
        self.validation_fraction = validation_fraction
        self.validate_every = validate_every
        self.patience = patience
        self.checkpoint = checkpoint
        self.checkpoint_seconds = checkpoint_seconds
        self.resume = resume
        self.warm_start = warm_start
        self.log_dir = log_dir
        self.prefix = prefix
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    @documented()
    def inverse_transform(self, vectors: Any, *, max_length: int | None = None) -> list[str]:
        """Decode greedily, to the end symbol."""
        array, _ = self._read_vectors(vectors)
        parameters.check({"max_length": max_length})
        network = self.network_.build(self.device)
        decoded = network.decode(array, np.full(len(array), max_length or network.longest))
        return self.preprocessor_.tokens.decode(decoded)

    @documented()
    def reconstruct(self, X: Any, *, max_length: int | None = None) -> list[str]:
        """Each text as it is decoded from its own vector."""
        return self.inverse_transform(self.embed(self.encode(X)), max_length=max_length)

    @documented()
    def final_states(self, X: Any) -> States:
        """The encoder's raw states after the last token; backwards, after the first."""
        batches = self.encode(X).batches()
        lstm = self.embedder_.block(LstmStates)
        states = np.concatenate([final_states(lstm.pooled(Batch(x[ONLY_TABLE]))) for x in batches])
        return States(hidden=states[..., 0, :], cell=states[..., 1, :])

    def describe(self) -> str:
        """How the texts were read."""
        check_is_fitted(self)
        return self.preprocessor_.tokens.describe(self.text)

    def check_parameters(self) -> None:
        super().check_parameters()
        if not isinstance(self.text, str | None):
            raise SeqpressError(f"text must be one column's name; got {self.text!r}.")
        if self.word_vectors is None:
            self._refuse_unused("freeze_word_vectors", "without word_vectors")

    def _read_texts(self, data: Any, id_type: str | None, fitting: bool) -> Texts:
        texts = read_texts(
            data,
            column=self.text,
            id=joined_name(names(self.id)),
            id_type=id_type,
            fitting=fitting,
            dialect=self.dialect,
            log=self.log,
        )
        return texts._replace(column=self.text)

    def _read(self, request: Request) -> list[Texts]:
        check_is_fitted(self)
        return [self._read_texts(request.data, self.preprocessor_.id_type, fitting=False)]

    def _fit_tokens(self, texts: pl.Series, pretrained: WordVectors | None) -> Tokens:
        if pretrained and pretrained.tokens:
            for name in ("vocabulary_size", "min_frequency"):
                self._refuse_unused(name, "with a Hugging Face model's own tokenizer")
            return pretrained.tokens
        known = pretrained.words if pretrained else []
        return Tokens.fit(texts, self.vocabulary_size, self.min_frequency, known)

    def _set_up(
        self,
        request: Request,
        y: Any,
        validation: Any,
        rng: np.random.Generator,
        earlier: "Fitted | None",
    ) -> Setup:
        from seqpress.nn.weights import seeded
        from seqpress.training.fit import JointData
        from seqpress.training.joint_fit import earlier_vectors
        from seqpress.training.text_features import fit_content
        from seqpress.training.text_fit import JointTextFit, TextFit

        given = self._read(request)[0] if earlier else self._read_texts(request.data, None, True)
        texts = _sample(given.texts, sampling.SEQUENCES)
        applied = self._storable_parameters()
        pretrained = None
        if earlier:
            preprocessor = self.preprocessor_
            config = self.network_.config
        else:
            if self.word_vectors is not None:
                pretrained = read_word_vectors(self.word_vectors)
            id_type = None if given.keys is None else id_type_of(given.keys.to_series())
            preprocessor = TextPreprocessor(self._fit_tokens(texts, pretrained), id_type)
            width = pretrained.matrix.shape[1] if pretrained else EMBEDDING
            config = text_config(width, applied, pretrained=bool(pretrained))

        tokens = preprocessor.tokens
        sequences = tokens.encode(texts)
        self.log(f"Fitting on {len(sequences.codes):,} tokens in {len(sequences):,} texts.")
        self.log(tokens.describe(self.text))
        split = sampling.split(tokens.joined(texts), self.validation_fraction)
        if validation is not None:
            held_out = self._read_texts(validation, id_type=None, fitting=False).texts
            sequences = concatenate(
                [sequences, tokens.encode(_sample(held_out, sampling.VALIDATED))]
            )
            split = len(texts)
        data = JointData(RaggedDict.of(sequences), split, size=len(texts))

        fitted = TextDataset(Texts(texts), tokens, sequences.take(slice(len(texts))))
        if earlier:
            data = data._replace(earlier_vectors=earlier_vectors(earlier.embedder, fitted))
        with seeded(int(rng.integers(2**63))):
            fit = TextFit(data.table(ONLY_TABLE, preprocessor.layout), config, rng, earlier)
        if earlier:
            content = earlier.embedder.block(TextContent)
        else:
            content = fit_content(fit.data.fitted, tokens, rng)
        fit.start(content, pretrained.rows_for(tokens, sequences.codes) if pretrained else None)
        examples = example_rows(preprocessor.layouts, sequences.lengths[: len(texts)])
        return Setup(
            preprocessor=preprocessor,
            fit=JointTextFit(data, [fit], [], rng, earlier),
            default_steps=STEPS,
            parts=[given],
            sample=given,
            fitted=fitted,
            examples=preprocessor.encode(Texts(texts.gather(examples)), silent),
            parameters=applied,
        )

    def _untrained_fit(self, dataset: TextDataset, rng: np.random.Generator) -> "Fit":
        from seqpress.nn.weights import seeded
        from seqpress.training.fit import JointData
        from seqpress.training.text_fit import JointTextFit, TextFit

        texts = dataset.data.take(np.flatnonzero(dataset.data.lengths))
        data = JointData(RaggedDict.of(texts), split=len(texts), size=len(texts))
        table = data.table(ONLY_TABLE, self.preprocessor_.layout)
        with seeded(0):
            fit = TextFit(table, self.network_.config, rng, earlier=None)
        content = self.embedder_.block(TextContent)
        fit.start(content, content.parameters["word_vectors"])
        return JointTextFit(data, [fit], [], rng, earlier=None)

"""What every estimator shares: the course of a fit and of a transform, and the model file."""

import html
import inspect
import os
from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from seqpress.embedding.embedder import Embedder
from seqpress.errors import SeqpressError, listing, require
from seqpress.estimators import outputs, parameters
from seqpress.estimators.documentation import documented
from seqpress.estimators.meanings import UNDESCRIBED, with_meanings
from seqpress.estimators.outputs import Embedded
from seqpress.estimators.reconstructor import Reconstructor
from seqpress.inputs.roles import Request
from seqpress.io.fingerprints import check_fingerprint, fingerprint_of, marked
from seqpress.io.frames import keyed, to_input_type
from seqpress.io.table import Dialect, Log
from seqpress.log import log
from seqpress.nn.stored import StoredNetwork
from seqpress.persistence import model_file
from seqpress.persistence.records import from_stored, to_stored
from seqpress.preprocessing.baseline import Baseline, baselines_of
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.ragged import Layout
from seqpress.scratch import check_replaceable, remove_abandoned_folders

if TYPE_CHECKING:
    from seqpress.training.fit import Fit, Fitted
    from seqpress.training.loop import TrainConfig

# These describe one machine, run or input file, so a model file does not keep them.
LOCAL = {
    *("device", "verbose", "checkpoint", "checkpoint_seconds", "resume", "warm_start", "log_dir"),
    *(field.name for field in fields(Dialect)),
}
# A fit that continues a model may change these.
ADJUSTABLE = {
    *("label", "label_weight", "label_kind", "lookback", "prefix", "random_state", "optimizer"),
    *("learning_rate", "weight_decay", "clip_norm", "batch_size", "max_steps", "max_epochs"),
    *("max_seconds", "validation_fraction", "validate_every", "patience"),
}


class Preprocessor(Protocol):
    @property
    def layouts(self) -> dict[str, Layout]: ...

    def encode(self, part: Any, log: Log, /) -> EncodedDataset: ...


class Setup(NamedTuple):
    """All that is ready before the first training step."""

    preprocessor: Preprocessor
    fit: "Fit"
    default_steps: int
    parts: Iterable[Any]  # the input, for a transform that follows
    sample: Any  # the part of it whose vectors go to TensorBoard
    fitted: EncodedDataset  # what the fit learns from
    examples: EncodedDataset  # a few entities, by which the columns are described
    parameters: dict[str, Any]  # as the model applies them
    labelled: np.ndarray = np.zeros(0)


@dataclass(frozen=True)
class EncodedParts:
    parts: Iterable[Any]
    preprocessor: Preprocessor
    log: Log

    def __iter__(self) -> Iterator[EncodedDataset]:
        return (self.preprocessor.encode(part, self.log) for part in self.parts)


def _fingerprint(preprocessor: Preprocessor, embedder: Embedder) -> str:
    """Of all that decides the vectors."""
    parts = {"preprocessor": to_stored(preprocessor), "embedder": embedder.to_stored()}
    return model_file.short_digest(parts)


class Autoencoder(TransformerMixin, BaseEstimator, metaclass=ABCMeta, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A subclass says how its input is read, and what is trained on it."""

    # The classes of `preprocessor_`, of `networks_` and of their configs, for reading a file.
    stored_types: ClassVar[tuple[type, type[StoredNetwork], type]]
    # These act on a fitted model as they are set. All others wait for the next fit.
    live_parameters: ClassVar[tuple[str, ...]] = ("prefix",)

    optimizer: str
    learning_rate: float
    weight_decay: float
    clip_norm: float | None
    batch_size: int
    max_steps: int | None
    max_epochs: float | None
    max_seconds: float | None
    validation_fraction: float
    validate_every: int
    patience: int | None
    checkpoint: str | os.PathLike[str] | None
    checkpoint_seconds: float
    resume: bool
    warm_start: bool
    log_dir: str | os.PathLike[str] | None
    prefix: str
    random_state: Any
    device: str
    verbose: bool

    preprocessor_: Preprocessor
    embedder_: Embedder
    networks_: dict[str, Any]  # each table's decoder, as a `StoredNetwork`
    baselines_: dict[str, Baseline] | None  # by table; a model from before format 6 has none
    category_vectors_: dict[str, list[np.ndarray]] | None  # by table, then by field
    history_: list[dict[str, Any]]
    fitted_parameters_: dict[str, Any]
    fingerprint_: str  # which a model file keeps, so that no migration changes it
    labelled_: np.ndarray  # the hashes of the entities whose labels shaped the vectors

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn's wrapper assumes one row out per row in, which a long table breaks.
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    @abstractmethod
    def _read(self, request: Request) -> Iterable[Any]:
        """An input of a fitted model, in parts that its preprocessor takes."""

    @abstractmethod
    def _set_up(
        self,
        request: Request,
        y: Any,
        validation: Any,
        rng: np.random.Generator,
        earlier: "Fitted | None",
    ) -> Setup:
        """Read a sample, fit the preprocessor, and create the networks."""

    @abstractmethod
    def _untrained_fit(self, dataset: Any, rng: np.random.Generator) -> "Fit": ...

    @abstractmethod
    def describe(self) -> str:
        """Which column was taken as what."""

    # Fitting

    def _fit(self, request: Request, y: Any, validation: Any) -> Iterable[Any]:
        """Fit, and return the input's parts. Nothing is assigned until training is over."""
        require("torch", "Training")
        from seqpress.nn.layers import resolve_device
        from seqpress.training.checkpoints import CheckpointCallback
        from seqpress.training.tensorboard import PROJECTED

        self.check_parameters()
        earlier = self._continued_model()
        if validation is not None:
            self._refuse_unused("validation_fraction", "with a validation set")
        device = resolve_device(self.device)
        remove_abandoned_folders()
        rng = np.random.default_rng(parameters.seed_of(self.random_state))
        setup = self._set_up(request, y, validation, rng, earlier)
        baselines = baselines_of(setup.fitted.plain_tables())

        def export(history: list[dict[str, Any]]) -> dict[str, Any]:
            embedder, networks, category_vectors = setup.fit.export()
            return self._stored(
                fitted_parameters=setup.parameters,
                history=history,
                preprocessor=setup.preprocessor,
                embedder=embedder,
                networks=networks,
                baselines=baselines,
                category_vectors=category_vectors,
                labelled=setup.labelled,
                fingerprint=_fingerprint(setup.preprocessor, embedder),
            )

        callback = CheckpointCallback(self.verbose, self.log_dir)
        if self.checkpoint:
            callback.keep_checkpoints(
                path=self.checkpoint,
                every=self.checkpoint_seconds,
                export=export,
                fit=setup.fit,
                parameters=setup.parameters,
            )
        if self.resume:
            callback.resume()
        with callback:
            setup.fit.run(self._train_config(setup.default_steps), device, callback)
            embedder, networks, self.category_vectors_ = setup.fit.export()
            self.embedder_ = with_meanings(embedder, setup.examples)
            self.networks_ = networks
            self.preprocessor_ = setup.preprocessor
            self.history_ = callback.history
            self.fitted_parameters_ = setup.parameters
            self.baselines_ = baselines
            self.labelled_ = setup.labelled
            self.fingerprint_ = _fingerprint(self.preprocessor_, self.embedder_)
            if callback.board:
                dataset = self.preprocessor_.encode(setup.sample, self.log)
                rows = dataset.sample_rows(PROJECTED)
                callback.board.add_vectors(
                    self.embed(dataset.take(rows)), dataset.captions.gather(rows)
                )
        callback.pass_on_signal()
        return setup.parts

    def check_parameters(self) -> None:
        """Raise a `SeqpressError` for parameters that no input could be fitted with."""
        parameters.check(self.get_params())
        if self.checkpoint:
            check_replaceable(self.checkpoint)
        elif self.resume:
            raise SeqpressError("resume needs checkpoint, the file to continue from.")
        else:
            self._refuse_unused("checkpoint_seconds", "without checkpoint")

    @property
    def _continues(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "embedder_")

    def _refuse_unused(self, name: str, setting: str) -> None:
        """For a parameter that has no effect in this setting. A continued model keeps its own."""
        default = inspect.signature(type(self)).parameters[name].default
        value = parameters.storable(getattr(self, name))
        if value != default and not self._continues:
            raise SeqpressError(f"{name} has no effect {setting}. Leave it at {default!r}.")

    def _continued_model(self) -> "Fitted | None":
        """The model that this fit goes on from, whose columns and architecture it keeps."""
        from seqpress.training.fit import Fitted

        if not self._continues:
            return None
        now = self._storable_parameters()
        fixed = [name for name in now if name not in ADJUSTABLE]
        if changed := [name for name in fixed if now[name] != self.fitted_parameters_[name]]:
            raise SeqpressError(f"A fit that continues a model cannot change {listing(changed)}.")
        return Fitted(self.embedder_, self.networks_)

    def _train_config(self, default_steps: int) -> "TrainConfig":
        from seqpress.training.loop import TrainConfig

        has_budget = any(x is not None for x in (self.max_steps, self.max_epochs, self.max_seconds))
        return TrainConfig(
            steps=self.max_steps if has_budget else default_steps,
            epochs=self.max_epochs,
            seconds=self.max_seconds,
            batch_size=self.batch_size,
            optimizer=self.optimizer,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            clip_norm=self.clip_norm,
            validate_every=self.validate_every,
            patience=self.patience,
        )

    def untrained_embedder(self, dataset: EncodedDataset) -> Embedder:
        """That of a model like this one with no training step and no label, solved on `dataset`."""
        require("torch", "An untrained model")
        from seqpress.nn.layers import resolve_device
        from seqpress.training.checkpoints import CheckpointCallback
        from seqpress.training.loop import TrainConfig

        fit = self._untrained_fit(dataset, np.random.default_rng(0))
        fit.run(TrainConfig(steps=0), resolve_device(self.device), CheckpointCallback(False))
        return fit.export().embedder

    # Making vectors

    def _embed_parts(self, parts: Iterable[Any]) -> Iterator[Embedded]:
        for part in parts:
            dataset = self.preprocessor_.encode(part, self.log)
            seen = self.has_seen_label(dataset) if len(self.labelled_) else None
            yield Embedded(dataset.keys, self.embed(dataset), seen)

    def _to_result(self, parts: Iterable[Embedded], data: Any) -> Any:
        """What `transform` returns for `data`."""
        result = outputs.to_result(parts, self.get_feature_names_out(), data, self._output_format())
        return result if isinstance(result, np.ndarray) else marked(result, self.fingerprint_)

    def _to_frames(self, parts: Iterable[Embedded]) -> Iterator[pl.DataFrame]:
        names = self.get_feature_names_out()
        return (marked(outputs.to_frame(part, names), self.fingerprint_) for part in parts)

    def _read_vectors(self, vectors: Any) -> tuple[np.ndarray, pl.DataFrame | None]:
        """What `transform` gave, as an array and its keys."""
        names = self.get_feature_names_out()
        check_fingerprint(fingerprint_of(vectors), self.fingerprint_, "These vectors")
        return outputs.read_given_vectors(vectors, names)

    def _output_format(self) -> outputs.OutputFormat:
        own = getattr(self, "_sklearn_output_config", {})
        container = own.get("transform", get_config()["transform_output"])
        return outputs.OutputFormat(container, estimator=self, follows_rows=True)

    def encode(self, X: Any) -> EncodedDataset:
        """`X` as the model sees it: read whole and preprocessed. The analyses start from this."""
        (part,) = self._read(Request(X))
        return self.preprocessor_.encode(part, self.log)

    def encode_parts(self, X: Any, **cutoffs: Any) -> Iterable[EncodedDataset]:
        """As `encode`, but one part of `X` at a time, as often as it is iterated over.

        `cutoffs` are those that `transform` takes.
        """
        return EncodedParts(self._read(Request(X, **cutoffs)), self.preprocessor_, self.log)

    def embed(self, dataset: EncodedDataset) -> np.ndarray:
        """The (n, dim) vectors of a `dataset` that `encode` gave."""
        return self.embedder_.embed_all(dataset.batches(), len(dataset))

    def has_seen_label(self, dataset: EncodedDataset) -> np.ndarray:
        """For each entity of a `dataset`, whether its label shaped the model."""
        if not len(self.labelled_):
            return np.zeros(len(dataset), bool)
        return np.isin(dataset.identities(), self.labelled_)

    def reconstructor(self) -> Reconstructor:
        """The decoders, on `device`. They need PyTorch."""
        check_is_fitted(self)
        networks = {name: x.build(self.device) for name, x in self.networks_.items()}
        return Reconstructor(self.embedder_, networks)

    def _anomaly_result(self, dataset: EncodedDataset, causes: int, data: Any) -> Any:
        parameters.check({"causes": causes})
        reconstructor = self.reconstructor()
        scores = reconstructor.anomaly_scores(dataset)
        if causes:
            explained = reconstructor.causes(dataset, dataset.named_keys, scores, causes)
            return to_input_type(explained, data)
        if dataset.keys is None:
            return scores
        result = to_input_type(keyed(dataset.keys, pl.DataFrame({"score": scores})), data)
        return self._output_format().with_index(result, dataset.keys, data)

    # Describing

    @property
    def dialect(self) -> Dialect:
        """How this model reads text files."""
        return Dialect(**{x.name: getattr(self, x.name, None) for x in fields(Dialect)})

    @property
    def label_column(self) -> str | None:
        """The input's column that the model knows as a label."""
        return None

    def log(self, message: str) -> None:
        """Send a `message` to the logger "seqpress", and to stderr if `verbose`."""
        log(message, self.verbose)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the vector's columns. `input_features` has no say in them."""
        check_is_fitted(self)
        return np.array([self.prefix + name for name in self.embedder_.columns], object)

    def describe_columns(self) -> pl.DataFrame:
        """`column` and `meaning`. A learned column is told by the features that it follows most."""
        names = self.get_feature_names_out()
        meanings = self.embedder_.meanings or [""] * len(names)
        unknown = (UNDESCRIBED if x.isdigit() else f"summary: {x}" for x in self.embedder_.columns)
        meanings = [known or other for known, other in zip(meanings, unknown, strict=True)]
        return pl.DataFrame({"column": names.tolist(), "meaning": meanings})

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` give a "pandas" or "polars" frame, whatever its input."""
        if transform not in (None, "default", "pandas", "polars"):
            raise SeqpressError(
                f'transform must be "default", "pandas" or "polars"; got {transform!r}.'
            )
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # the name that `clone` copies
        return self

    def summary(self) -> str:
        """The columns, the output and the course of training, in a few lines."""
        names = self.get_feature_names_out()
        lines = [self.describe(), f"Output: {len(names)} columns, from {names[0]} to {names[-1]}."]
        lines.append(f"Fingerprint: {self.fingerprint_}")
        lines += filter(None, [self.embedder_.forecast_note])
        for stage in dict.fromkeys(record["stage"] for record in self.history_):
            records = [record for record in self.history_ if record["stage"] == stage]
            best = min(records, key=lambda record: record["validation_loss"])
            lines.append(
                f"Training of the {stage}: {records[-1]['step']:,} steps; validation loss from "
                f"{records[0]['validation_loss']:.4f} to {best['validation_loss']:.4f} "
                f"at step {best['step']:,}."
            )
        return "\n".join(lines)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """In a notebook: the parameters, and what a fit has learned."""
        text = f"{self!r}\n{self.summary()}" if hasattr(self, "history_") else repr(self)
        return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}

    # The model file

    def _storable_parameters(self) -> dict[str, Any]:
        given = self.get_params().items()
        return {name: parameters.storable(value) for name, value in given if name not in LOCAL}

    def _stored(
        self,
        fitted_parameters: dict[str, Any],
        history: list[dict[str, Any]],
        preprocessor: Preprocessor,
        embedder: Embedder,
        networks: dict[str, StoredNetwork],
        baselines: dict[str, Baseline] | None,
        category_vectors: dict[str, list[np.ndarray]] | None,
        labelled: np.ndarray,
        fingerprint: str,
    ) -> dict[str, Any]:
        live = {name: parameters.storable(getattr(self, name)) for name in self.live_parameters}
        return {
            "estimator": type(self).__name__,
            "parameters": fitted_parameters | live,
            "history": history,
            "preprocessor": to_stored(preprocessor),
            "embedder": embedder.to_stored(),
            "networks": {
                name: {"config": to_stored(network.config), "weights": network.weights}
                for name, network in networks.items()
            },
            "baselines": to_stored(baselines),
            "category_vectors": category_vectors,
            "labelled": labelled,
            "fingerprint": fingerprint,
        }

    @documented(path="The file to write.")
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to one file. A failure leaves an earlier file as it was."""
        check_is_fitted(self)
        content = self._stored(
            fitted_parameters=self.fitted_parameters_,
            history=self.history_,
            preprocessor=self.preprocessor_,
            embedder=self.embedder_,
            networks=self.networks_,
            baselines=self.baselines_,
            category_vectors=self.category_vectors_,
            labelled=self.labelled_,
            fingerprint=self.fingerprint_,
        )
        model_file.write(path, content)

    @classmethod
    def from_stored(cls, content: dict[str, Any], device: str, verbose: bool) -> Self:
        """For `load`: the model in a file's `content`, with this `device` and `verbose`."""
        preprocessor_type, network_type, config_type = cls.stored_types
        model = cls(**content["parameters"], device=device, verbose=verbose)
        parameters.check(model.get_params())
        model.preprocessor_ = from_stored(preprocessor_type, content["preprocessor"])
        layouts = model.preprocessor_.layouts
        model.embedder_ = Embedder.from_stored(content["embedder"], layouts)
        model.networks_ = {
            name: network_type(layouts[name], from_stored(config_type, x["config"]), x["weights"])
            for name, x in content["networks"].items()
        }
        model.history_ = content["history"]
        model.fitted_parameters_ = model._storable_parameters()
        model.baselines_ = from_stored(dict[str, Baseline] | None, content["baselines"])
        model.category_vectors_ = content["category_vectors"]
        model.labelled_ = content["labelled"]
        model.fingerprint_ = str(content["fingerprint"])
        return model

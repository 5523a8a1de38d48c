"""What every estimator shares: budgets, seeds, devices, column names and the model file."""

import copy
import datetime as dt
import html
import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
import torch
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError, listing
from seqpress.estimators import parameters
from seqpress.estimators.pipelines import feeds_scikit_learn
from seqpress.estimators.study import Study
from seqpress.io.readers import is_pandas, open_table
from seqpress.io.table import Dialect
from seqpress.io.tensors import without_tensors
from seqpress.io.writers import SAW_LABEL
from seqpress.kernels import threads
from seqpress.kernels.runtime import aligned
from seqpress.kernels.transpose import transpose_matrix
from seqpress.nn.layers import device_of
from seqpress.persistence import model_file
from seqpress.preprocessing import results
from seqpress.scratch import check_replaceable, remove_abandoned_folders
from seqpress.training.checkpoints import CheckpointCallback
from seqpress.training.loop import TrainConfig
from seqpress.training.progress import log
from seqpress.training.tensorboard import PROJECTED

# These describe one machine, run or input file, so a model file does not keep them.
LOCAL = {
    "device",
    "verbose",
    "checkpoint",
    "checkpoint_seconds",
    "resume",
    "warm_start",
    "log_dir",
    *(x.name for x in fields(Dialect)),
}
# A fit that continues a model may change these.
ADJUSTABLE = {
    *("label", "label_weight", "label_kind", "lookback", "prefix", "random_state", "optimizer"),
    *("learning_rate", "weight_decay", "clip_norm", "batch_size", "max_steps", "max_epochs"),
    *("max_seconds", "validation_fraction", "validate_every", "patience"),
}

_global_generator = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Initialise float32 networks from a seed, and leave torch's global settings as they were."""
    with _global_generator, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(default)


def resolve_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise SeqpressError(f'device must be "auto", "cpu", "cuda" or "cuda:N"; got {name!r}.')
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise SeqpressError(f'There is no device "{name}" here. Use "auto" or "cpu".')
    return torch.empty(0, device=name).device  # with its index filled in


def _storable(value: Any) -> Any:
    if isinstance(value, dt.timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 's'):f}s"
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    # A matrix of word vectors lives on in the weights.
    return [_storable(x) for x in value] if all(np.isscalar(x) for x in value) else None


def _weights(network: torch.nn.Module) -> dict[str, np.ndarray]:
    """A tied tensor is one array under several names, which the file holds once."""
    tensors = network.state_dict(keep_vars=True)
    arrays = {id(tensor): tensor.detach().cpu().numpy() for tensor in tensors.values()}
    return {name: arrays[id(tensor)] for name, tensor in tensors.items()}


class Autoencoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Subclasses say how their learned state is kept."""

    network_: Any
    history_: list[dict[str, Any]]
    fitted_parameters_: dict[str, Any]
    # These act on a fitted model as they are set. All others wait for the next fit.
    _live_parameters: tuple[str, ...] = ("prefix",)

    if TYPE_CHECKING:

        def __getattr__(self, parameter: str) -> Any: ...

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn's wrapper assumes one row out per row in, which a long table breaks.
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are, which is what scikit-learn asks for."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _state(self) -> dict[str, Any]:
        """All that is learned but the network's weights, as JSON values and arrays."""
        raise NotImplementedError

    def _rebuild(self, state: dict[str, Any]) -> None:
        """The inverse of `_state`, which makes a `network_` to load the weights into."""
        raise NotImplementedError

    def _network(self) -> Any:
        """The network, on the device that is now asked for."""
        check_is_fitted(self)
        if (device := resolve_device(self.device)) != device_of(self.network_):
            self.network_.place(device)
        return self.network_

    def _column_names(self) -> list[str]:
        raise NotImplementedError

    def _log(self, message: str) -> None:
        log(message, self.verbose)

    def _plan(self, default_steps: int) -> TrainConfig:
        limits = self.max_steps, self.max_epochs, self.max_seconds
        steps = default_steps if limits == (None, None, None) else self.max_steps
        return TrainConfig(
            steps,
            self.max_epochs,
            self.max_seconds,
            self.batch_size,
            self.optimizer,
            self.learning_rate,
            self.weight_decay,
            self.clip_norm,
            self.validate_every,
            self.patience,
        )

    @property
    def _dialect(self) -> Dialect:
        return Dialect(*(getattr(self, field.name, None) for field in fields(Dialect)))

    def _stored_parameters(self) -> dict[str, Any]:
        return {k: _storable(v) for k, v in self.get_params().items() if k not in LOCAL}

    def _applied(self, learned: dict[str, Any]) -> dict[str, Any]:
        """Parameters that an argument of `fit` may have replaced, as the model applies them."""
        return {}

    def _train(
        self, fitting: Any, steps: int, shown: Callable[[], Study] | None, **learned: Any
    ) -> None:
        """Run a fit. Only when it is over do the network and `learned` become this estimator's.

        `shown` gives the entities whose vectors go to TensorBoard.
        """
        learned["fitted_parameters_"] = self._stored_parameters() | self._applied(learned)

        def fingerprint() -> str:
            arrays = {str(i): np.ascontiguousarray(x) for i, x in enumerate(fitting.arrays)}
            return model_file.digest(json.dumps(learned["fitted_parameters_"]), arrays)

        def checkpoint(session: CheckpointCallback) -> None:
            twin = copy.copy(self)
            twin.__dict__.update(learned, network_=fitting.snapshot(), history_=session.history)
            progress = {"fingerprint": fingerprint(), "stages": session.stages}
            model_file.write(self.checkpoint, twin._content() | {"progress": progress})

        save = self.checkpoint and checkpoint
        session = CheckpointCallback(self.verbose, self.log_dir, save, self.checkpoint_seconds)
        if self.resume and self.checkpoint and Path(self.checkpoint).expanduser().exists():
            content = model_file.read(self.checkpoint)
            if content.get("progress", {}).get("fingerprint") != fingerprint():
                raise SeqpressError(
                    f"{self.checkpoint} is not a checkpoint of this data and these settings. "
                    "Repeat the first command, or fit without resume."
                )
            session.continue_from(content["progress"]["stages"], content["history"])
            self._log(f"Resuming from {self.checkpoint}.")
        elif self.resume:
            self._log("There is no checkpoint to resume from, so the fit starts afresh.")
        with session:
            fitting.run(self._plan(steps), resolve_device(self.device), session)
            self.__dict__.update(learned, network_=fitting.model, history_=session.history)
            if session.board and shown:
                rows = (study := shown()).sample_rows(PROJECTED)
                session.board.add_vectors(study.take(rows).vectors(), study.captions.gather(rows))
        if session.signal:
            self._log("Interrupted: the model is the best so far.")
            if self.checkpoint:
                checkpoint(session)
        session.pass_on_signal()

    def _is_warm(self) -> bool:
        """Whether this fit goes on from the last, whose columns and architecture it then keeps."""
        if not (self.warm_start and hasattr(self, "network_")):
            return False
        now = self._stored_parameters()
        before = self.fitted_parameters_
        if changed := [
            name for name in now if name not in ADJUSTABLE and now[name] != before[name]
        ]:
            raise SeqpressError(f"A fit that continues a model cannot change {listing(changed)}.")
        return True

    def _check(self) -> None:
        parameters.check(self.get_params())
        resolve_device(self.device)
        if self.resume and not self.checkpoint:
            raise SeqpressError("resume needs checkpoint, the file to continue from.")
        if self.checkpoint:
            check_replaceable(self.checkpoint)
        remove_abandoned_folders()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the vector's columns, each starting with `prefix`."""
        check_is_fitted(self)
        return np.array([self.prefix + name for name in self._column_names()], object)

    def summary(self) -> str:
        """The columns, the output and the course of training, in a few lines."""
        names = self.get_feature_names_out()
        lines = [self.describe(), f"Output: {len(names)} columns, from {names[0]} to {names[-1]}."]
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

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` give a "pandas" or "polars" frame, whatever its input."""
        if transform not in (None, "default", "pandas", "polars"):
            raise SeqpressError(
                f'transform must be "default", "pandas" or "polars"; got {transform!r}.'
            )
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # the name that `clone` copies
        return self

    def _frame(self, vectors: np.ndarray) -> pl.DataFrame:
        columns = aligned(*vectors.shape[::-1])
        workers = threads.workers(len(vectors) // 256)
        threads.run(transpose_matrix, workers, np.require(vectors, np.float32, ["C", "W"]), columns)
        return pl.DataFrame(dict(zip(self.get_feature_names_out(), columns, strict=True)))

    def _study(self, data: Any) -> Study:
        raise NotImplementedError

    def _vectors(self, study: Study, data: Any) -> Any:
        return self._shaped(study.vectors(), study.keys, data)

    def _part(self, study: Study) -> pl.DataFrame:
        keys = [] if study.keys is None else study.keys.get_columns()
        seen = []
        if len(getattr(self, "labelled_", [])):
            seen = [pl.Series(SAW_LABEL, study.saw_label())]
        return pl.DataFrame(
            keys + results.dedupe_names(keys, seen + self._frame(study.vectors()).get_columns())
        )

    def transform_parts(self, X: Any) -> Iterator[pl.DataFrame]:
        """What `transform` gives, as Polars frames that follow one another."""
        yield self._part(self._study(X))

    def fit_transform_parts(
        self, X: Any, y: Any = None, *, validation: Any = None
    ) -> Iterator[pl.DataFrame]:
        """Fit now, and give what `transform_parts` would, reading `X` once."""
        return iter([self._part(self._fit(X, validation)())])

    def _scores(self, study: Study, causes: int, data: Any) -> Any:
        parameters.check({"causes": causes})
        scores = study.scores()
        if causes:
            return results.to_input_type(study.explained(study.named_keys, scores, causes), data)
        if study.keys is None:
            return scores
        result = results.to_input_type(
            results.keyed(study.keys, pl.DataFrame({"score": scores})), data
        )
        return self._indexed(result, study.keys, data)

    @property
    def _container(self) -> str:
        """What `set_output` asks for, or else scikit-learn's global `transform_output`."""
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"])

    def _in_container(self, frame: pl.DataFrame, data: Any) -> Any:
        if self._container == "default":
            return results.to_input_type(frame, data)
        return frame.to_pandas() if self._container == "pandas" else frame

    def _shaped(self, vectors: np.ndarray, keys: pl.DataFrame | None, data: Any) -> Any:
        if keys is not None and not feeds_scikit_learn(self):
            result = self._in_container(results.keyed(keys, self._frame(vectors)), data)
        elif self._container == "default":
            return vectors
        else:
            result = self._in_container(self._frame(vectors), data)
        return self._indexed(result, keys, data)

    def _indexed(self, result: Any, keys: pl.DataFrame | None, data: Any) -> Any:
        """A pandas result keeps the index of an input whose rows it follows."""
        if not (is_pandas(result) and hasattr(data, "iloc")):
            return result
        if keys is not None and keys.columns[0] in data.index.names:  # it is a column now
            return result
        return result.set_axis(data.index)

    def _read_vectors(self, vectors: Any) -> tuple[torch.Tensor, pl.DataFrame | None]:
        """The vectors in an array or a table, and the table's other columns."""
        names = list(self.get_feature_names_out())
        others = None
        if table := open_table(vectors):
            rows = table.collect([*table.schema.names(), *names])[:, 1:]
            vectors = rows[names].cast(pl.Float32, strict=False)
            others = rows.drop(pl.selectors.by_name(names))
        array = np.array(without_tensors(vectors), np.float32, order="C")
        if array.ndim != 2 or array.shape[1] != len(names) or not np.isfinite(array).all():
            raise SeqpressError(
                f"Expected finite vectors of shape (n, {len(names)}), as transform gives "
                f"({listing(names, 2)}); got shape {array.shape}."
            )
        return torch.from_numpy(array), others if others is not None and others.width else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to one file. A failure leaves an earlier file as it was."""
        check_is_fitted(self)
        model_file.write(path, self._content())

    def _content(self) -> dict[str, Any]:
        live = {name: getattr(self, name) for name in self._live_parameters}
        return {
            "estimator": type(self).__name__,
            "parameters": self.fitted_parameters_ | live,
            "history": self.history_,
            "state": self._state(),
            "weights": _weights(self.network_),
        }

"""One run of training as the user lives it: progress, Ctrl-C, checkpoints and resuming."""

import json
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from seqpress import remote
from seqpress.errors import SeqpressError
from seqpress.log import log
from seqpress.nn.weights import leaves
from seqpress.persistence import model_file
from seqpress.training.fit import Fit
from seqpress.training.loop import Record, State
from seqpress.training.progress import ProgressCallback

SIGNALS = signal.SIGINT, signal.SIGTERM


class Checkpoints(NamedTuple):
    path: str | os.PathLike[str]
    every: float  # seconds
    export: Callable[[list[dict[str, Any]]], dict[str, Any]]  # from a history to a file's content
    fingerprint: Callable[[], str]  # of the data and the settings


def _fingerprint(fit: Fit, parameters: dict[str, Any]) -> str:
    arrays = fit.arrays()
    if fit.earlier:
        arrays += leaves([network.weights for network in fit.earlier.networks.values()]).values()
    named = {str(i): np.ascontiguousarray(array) for i, array in enumerate(arrays)}
    return model_file.digest(json.dumps(parameters), named)


class CheckpointCallback(ProgressCallback):
    """A signal ends training early and is kept in `signal`; a second one has its usual effect."""

    def __init__(self, verbose: bool, log_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__(verbose, log_dir)
        self.stages: dict[str, State] = {}
        self.signal = 0
        self._checkpoints: Checkpoints | None = None
        self._saved_at = time.monotonic()
        self._handlers: dict[int, Any] = {}

    def keep_checkpoints(
        self,
        path: str | os.PathLike[str],
        every: float,
        export: Callable[[list[dict[str, Any]]], dict[str, Any]],
        fit: Fit,
        parameters: dict[str, Any],
    ) -> None:
        fingerprint = cache(partial(_fingerprint, fit, parameters))
        self._checkpoints = Checkpoints(path, every, export, fingerprint)

    def _save(self, checkpoints: Checkpoints) -> None:
        progress = {"fingerprint": checkpoints.fingerprint(), "stages": self.stages}
        model_file.write(
            checkpoints.path, checkpoints.export(self.history) | {"progress": progress}
        )
        self._saved_at = time.monotonic()

    def resume(self) -> None:
        assert self._checkpoints
        path = self._checkpoints.path
        if not remote.exists(path):
            log("There is no checkpoint to resume from, so the fit starts afresh.", self.verbose)
            return
        content = model_file.read(path)
        if content.get("progress", {}).get("fingerprint") != self._checkpoints.fingerprint():
            raise SeqpressError(
                f"{path} is not a checkpoint of this data and these settings. "
                "Repeat the first command, or fit without resume."
            )
        self.stages = content["progress"]["stages"]
        reached = {stage: state["progress"]["step"] for stage, state in self.stages.items()}
        self.history = [x for x in content["history"] if x["step"] <= reached.get(x["stage"], -1)]
        log(f"Resuming from {path}.", self.verbose)

    def __enter__(self) -> "CheckpointCallback":
        super().__enter__()
        if threading.current_thread() is threading.main_thread():
            heeded = [x for x in SIGNALS if signal.getsignal(x) not in (signal.SIG_IGN, None)]
            self._handlers = {number: signal.signal(number, self._interrupt) for number in heeded}
        return self

    def __exit__(self, *details: object) -> None:
        self._restore_handlers()
        super().__exit__(*details)

    def _interrupt(self, number: int, _: object) -> None:
        self.signal = number
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        with suppress(KeyError):
            while True:
                signal.signal(*self._handlers.popitem())

    def pass_on_signal(self) -> None:
        """Once the model is safe, let the signal do what it would have done."""
        if not self.signal:
            return
        log("Interrupted: the model is the best so far.", self.verbose)
        if self._checkpoints:
            self._save(self._checkpoints)
        signal.raise_signal(self.signal)

    @property
    def stopping(self) -> bool:
        return bool(self.signal)

    def resumed(self, stage: str) -> State | None:
        return self.stages.get(stage)

    def reached(self, record: Record, state: Callable[[], State], last: bool) -> None:
        self.validated(record)
        if self._checkpoints is None or self.stopping:
            return
        is_due = time.monotonic() - self._saved_at >= self._checkpoints.every and record.step > 0
        if is_due or last:
            self.stages[record.stage] = state()
        if is_due:
            self._save(self._checkpoints)

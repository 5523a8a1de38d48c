"""One run of training as the user lives it: progress, Ctrl-C, checkpoints and resuming."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from seqpress.training.loop import Record, State
from seqpress.training.progress import ProgressCallback

SIGNALS = signal.SIGINT, signal.SIGTERM


class CheckpointCallback(ProgressCallback):
    """A signal ends training early and is kept in `signal`; a second one has its usual effect."""

    def __init__(
        self,
        verbose: bool,
        log_dir: str | None = None,
        save: Callable[["CheckpointCallback"], None] | None = None,
        every: float = 0.0,
    ) -> None:
        super().__init__(verbose, log_dir)
        self.stages: dict[str, State] = {}
        self.signal = 0
        self._save = save
        self._every = every
        self._saved_at = time.monotonic()
        self._handlers: dict[int, Any] = {}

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
        if self.signal:
            signal.raise_signal(self.signal)

    @property
    def stopping(self) -> bool:
        return bool(self.signal)

    def continue_from(self, stages: dict[str, State], history: list[dict[str, Any]]) -> None:
        reached = {stage: state["progress"]["step"] for stage, state in stages.items()}
        self.stages = stages
        self.history = [x for x in history if x["step"] <= reached.get(x["stage"], -1)]

    def resumed(self, stage: str) -> State | None:
        return self.stages.get(stage)

    def reached(self, record: Record, state: Callable[[], State], last: bool) -> None:
        self.validated(record)
        due = time.monotonic() - self._saved_at >= self._every and record.step > 0
        if self._save and not self.stopping and (due or last):
            self.stages[record.stage] = state()
            if due:
                self._save(self)
                self._saved_at = time.monotonic()

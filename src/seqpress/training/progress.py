"""Tell the user what is happening: a progress bar on a terminal, and plain lines elsewhere."""

import os
import sys
from typing import TYPE_CHECKING, Any, Self

from seqpress.log import log
from seqpress.training.loop import Record
from seqpress.training.tensorboard import TensorBoardLogger

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressCallback:
    """Observes training, and keeps its history."""

    def __init__(self, verbose: bool, log_dir: str | os.PathLike[str] | None = None) -> None:
        self.verbose = verbose
        self._log_dir = log_dir
        self.board: TensorBoardLogger | None = None
        self.history: list[dict[str, Any]] = []
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        if self._log_dir is not None:
            self.board = TensorBoardLogger(self._log_dir)
        if self.verbose and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                "{task.description}",
                progress.BarColumn(),
                progress.TimeElapsedColumn(),
                "{task.fields[losses]}",
                console=Console(stderr=True),
            )
            self._bar.start()
        return self

    def __exit__(self, *details: object) -> None:
        if self.board:
            self.board.writer.close()
        if self._bar:
            if details[0] is None:
                self.advanced(1.0)
            self._bar.stop()

    def advanced(self, done: float) -> None:
        if self._bar and self._bar.task_ids:
            self._bar.update(self._bar.task_ids[-1], completed=done)

    def validated(self, record: Record) -> None:
        self.history.append(record._asdict())
        if self.board:
            self.board.add_record(record)
        trained = "" if record.train_loss is None else f"train loss {record.train_loss:.4f}, "
        losses = f"step {record.step}: {trained}validation loss {record.validation_loss:.4f}"
        log(f"{record.stage} {losses}", self.verbose and not self._bar)
        if self._bar:
            if record.step == 0 or not self._bar.task_ids:
                self.advanced(1.0)  # the stage before may have stopped early
                self._bar.add_task(record.stage, total=1.0, losses="")
            self._bar.update(self._bar.task_ids[-1], losses=losses)

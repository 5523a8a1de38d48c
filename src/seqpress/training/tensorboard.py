"""Write a fit's losses and vectors for TensorBoard and its projector."""

import datetime as dt
import os
from pathlib import Path

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.training.loop import Record

PROJECTED = 10_000  # the most vectors; the projector is slow beyond that


class TensorBoardLogger:
    """Each fit gets a folder of its own, which TensorBoard shows as one run."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError as error:
            raise SeqpressError(
                'log_dir needs the extra "tensorboard": pip install tensorboard'
            ) from error
        run = Path(folder).expanduser() / f"{dt.datetime.now():%Y-%m-%d_%H-%M-%S.%f}"
        run.mkdir(parents=True)
        self.writer = SummaryWriter(run, flush_secs=5)

    def add_record(self, record: Record) -> None:
        for name, loss in (("train", record.train_loss), ("validation", record.validation_loss)):
            if loss is not None:
                self.writer.add_scalar(f"{record.stage}/{name}_loss", loss, record.step)

    def add_vectors(self, vectors: np.ndarray, captions: pl.Series) -> None:
        """The projector reads one caption a line, takes a tab for a header, and skips blanks."""
        lines = captions.str.replace_all(r"\s+", " ").str.strip_chars().replace("", "(empty)")
        self.writer.add_embedding(vectors, lines.to_list(), tag="vectors")

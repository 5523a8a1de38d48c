"""Print a command's table, or write it to a file."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import seqpress
from seqpress.cli.common import say
from seqpress.remote import shown

TableFile = Annotated[
    Path | None, Option("--output", "-o", help="Write .parquet or .csv, in place of printing.")
]
PRINTED = 200  # rows


def harmless(line: str) -> str:
    """Without the characters that would control a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)


def show(table: Any, output: Path | None, quiet: bool) -> None:
    import polars as pl

    if output:
        seqpress.write_table(table, output)
        return say(f"Wrote {len(table):,} rows to {shown(output)}.", quiet)
    printable = pl.col(pl.String).str.replace_all(r"\p{Cc}", " ")  # to a terminal
    with pl.Config(
        tbl_rows=PRINTED,
        tbl_cols=20,
        tbl_width_chars=220,
        fmt_str_lengths=120,
        tbl_formatting="NOTHING",
        tbl_hide_dataframe_shape=len(table) <= PRINTED,
        tbl_hide_column_data_types=True,
    ):
        typer.echo(table.with_columns(printable))

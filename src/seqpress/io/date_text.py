"""Recognise dates that are written as text, in any of the usual ways."""

import polars as pl

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(?i)^([a-z]{3,9},? )?("
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- /]?{MONTH}[- /,]*\d\d(\d\d)?|{MONTH} \d\d?,? \d{{4}}"
    r"|(19|20)\d\d-(0\d|1[0-2])|(19|20)\d{6}T\d+Z?"
    r")([T :]\d|,? at \d|$)"
)
NO_DATE = ["", "na", "n/a", "nan", "nat", "null", "none", "never", "-"]


def spells_dates(text: pl.Series) -> bool:
    for cells in (text.drop_nulls().head(100), text.drop_nulls()):
        given = cells.filter(~cells.str.to_lowercase().is_in(NO_DATE))
        if len(given) and given.str.contains(DATE).sum() < 0.95 * len(given):
            return False
    return len(given) > 0

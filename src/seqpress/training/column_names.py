"""Column names that LightGBM, XGBoost and Spark all accept, and their meanings."""

import re
from typing import Any

from seqpress.embedding.block import Block
from seqpress.inputs.named_tables import qualified


def legal_name(name: str) -> str:
    return re.sub(r"\W+", "_", name)


def name_and_meaning(block: Block, column: dict[str, Any]) -> tuple[str, str]:
    """With the name of the block's table. A forecast belongs to all tables."""
    table = "" if block.name == "forecast" else block.table.removesuffix(".")
    meaning = column.get("meaning", column["name"])
    return legal_name(qualified(table, column["name"], "_")), qualified(table, meaning, ": ")


def distinct_names(names: list[str]) -> list[str]:
    """Spark takes names that differ in letter case alone for the same."""
    taken = set()
    distinct = []
    for name in names:
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        distinct.append(name)
    return distinct

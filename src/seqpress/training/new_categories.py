"""Carry a fitted model over to vocabularies that have grown, for a fit that continues it.

A known value keeps its weights under its new code. A new value starts from those of "unknown".
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from seqpress.embedding.block import Block
from seqpress.embedding.categories import CategoryShares, CategoryStatistics
from seqpress.embedding.category_groups import CategoryGroups
from seqpress.embedding.embedder import Embedder
from seqpress.embedding.latest import LatestEvents
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.embedding.named import Forecast, NamedFeatures
from seqpress.nn.stored import StoredDenseNetwork, StoredSequenceNetwork
from seqpress.preprocessing.entities import EntityPreprocessor
from seqpress.preprocessing.fields import Category
from seqpress.ragged import Layout, offsets_of, unscaled_name
from seqpress.training.default_blocks import groupings, share_blocks
from seqpress.training.fit import Fitted


class Renumbering(NamedTuple):
    """Of one table's category fields."""

    layout: Layout  # the new one
    to_old: list[np.ndarray]  # for each field, each new code's old one
    to_new: list[np.ndarray]

    @classmethod
    def of(cls, layout: Layout, old: list[Category], new: list[Category]) -> Self:
        pairs = list(zip(old, new, strict=True))
        return cls(layout, [y.codes_in(x) for x, y in pairs], [x.codes_in(y) for x, y in pairs])

    def tables(self, by_field: list[np.ndarray]) -> list[np.ndarray]:
        """Each has a row per code."""
        return [table[codes] for table, codes in zip(by_field, self.to_old, strict=False)]

    def events(self, weights: dict[str, Any]) -> dict[str, Any]:
        """Those of an `EventEncoder`."""
        return weights | {name: self.tables(weights[name]) for name in ("embeddings", "factors")}


def named_codes(embedder: Embedder, preprocessor: EntityPreprocessor) -> dict[str, list[set[int]]]:
    """For each table and field, the codes that a named column or the forecast is about."""
    named = [x for block in embedder.direct for x in (block, *block.parts)]
    codes: dict[str, list[set[int]]] = {}
    for name, table in preprocessor.tables.items():
        codes[name] = [set() for _ in table.fields.categories]
        for block in named:
            for column in block.parameters["columns"] if block.table == unscaled_name(name) else []:
                if "code" in column:
                    codes[name][column["field"]].add(column["code"])
    return codes


def _named(block: NamedFeatures, change: Renumbering) -> NamedFeatures:
    columns = [
        x | {"code": int(change.to_new[x["field"]][x["code"]])} if "code" in x else x
        for x in block.parameters["columns"]
    ]
    return block.replaced(columns=columns, categories=change.layout.categories)


def _groups(block: CategoryGroups, change: Renumbering) -> CategoryGroups:
    """A group keeps its members, so that its column keeps its meaning."""
    parameters = block.parameters
    firsts = offsets_of(np.array(parameters["kept"]))
    rows = []
    for to_old, first, kept in zip(change.to_old, firsts, parameters["kept"], strict=False):
        members = np.flatnonzero(to_old[:-2] < kept)
        own = np.full(members.max(initial=-1) + 1, -1)
        own[members] = first + to_old[members]
        rows.append(own)
    places = np.concatenate(rows)
    return block.replaced(
        kept=[len(own) for own in rows],
        rarity=np.pad(parameters["rarity"], (0, 1))[places],
        loadings=np.pad(parameters["loadings"], ((0, 1), (0, 0)))[places],
    )


def _block(block: Block, changes: dict[str, Renumbering]) -> Block:
    if isinstance(block, Forecast):
        features = {x.table: _named(x, changes[x.table]).parameters for x in block.parts}
        return block.replaced(features=features)
    if (change := changes.get(block.table)) is None:  # of a text or a vector field
        return block
    parameters = block.parameters
    if isinstance(block, NamedFeatures):
        return _named(block, change)
    if isinstance(block, CategoryGroups):
        return _groups(block, change)
    if isinstance(block, LstmStates):
        weights = parameters["weights"]
        return block.replaced(weights=weights | {"events": change.events(weights["events"])})
    if isinstance(block, LatestEvents):
        return block.replaced(categories=change.layout.categories)
    if isinstance(block, CategoryShares):
        fresh = share_blocks(change.layout)[parameters["field"]][parameters["order"] - 1]
        return block.replaced(**fresh.parameters)
    if isinstance(block, CategoryStatistics):
        return block.replaced(**groupings(change.layout).get(parameters["field"], {}))
    return block


def _network(network: StoredSequenceNetwork, change: Renumbering) -> StoredSequenceNetwork:
    decoder = network.weights["decoder"]
    heads = [
        head | {name: head[name][codes] for name in ("weight", "prior")}
        for head, codes in zip(decoder["heads"]["categories"], change.to_old, strict=True)
    ]
    decoder = decoder | {
        "events": change.events(decoder["events"]),
        "heads": decoder["heads"] | {"categories": heads},
    }
    weights = network.weights | {"decoder": decoder}
    if network.config.latest_events is not None:  # this map is solved anew, and may grow
        width = LatestEvents.of(change.layout, network.config.latest_events).width
        weights["to_shape"] = {
            name: np.zeros((width, *x.shape[1:]), np.float32)
            for name, x in weights["to_shape"].items()
        }
    return StoredSequenceNetwork(change.layout, network.config, weights)


def renumbered(earlier: Fitted, old: EntityPreprocessor, new: EntityPreprocessor) -> Fitted:
    """A start for training. Its embedder has no projection, and so makes no vectors."""
    changes = {}
    for name, table in new.tables.items():
        change = Renumbering.of(
            table.layout, old.tables[name].fields.categories, table.fields.categories
        )
        changes[name] = changes[unscaled_name(name)] = change
    embedder = replace(
        earlier.embedder,
        blocks=[_block(block, changes) for block in earlier.embedder.blocks],
        direct=[_block(block, changes) for block in earlier.embedder.direct],
        projection=None,
    )
    networks: dict[str, Any] = earlier.networks
    return Fitted(embedder, {name: _network(x, changes[name]) for name, x in networks.items()})


def renumbered_dense(network: StoredDenseNetwork, change: Renumbering) -> StoredDenseNetwork:
    """Each code is an input of the first layer, after the numbers and their flags."""
    config = network.config
    numbers = config.inputs - sum(config.categories)
    firsts = numbers + offsets_of(np.array(config.categories, np.int64))
    inputs = np.concatenate([np.arange(numbers), *map(np.add, firsts, change.to_old)])
    weights = dict(network.weights)
    for name in ("weights", "untied_weights", "decoder_biases"):
        if weights[name]:
            weights[name] = [weights[name][0][..., inputs], *weights[name][1:]]
    config = replace(config, categories=change.layout.categories)
    return StoredDenseNetwork(change.layout, config, weights)

"""The blocks whose features are columns of the vector as they are, each with a name."""

from functools import cached_property
from typing import Any

import numpy as np

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.linear import LinearMap
from seqpress.kernels import named, threads
from seqpress.kernels.runtime import aligned
from seqpress.ragged import Layout, Ragged, RaggedDict, offsets_of

STATISTICS = named.STATISTICS.split()


class DirectBlock(Block):
    """Each of `columns` has a `name` and a `meaning`. A column is standardised, and cut off."""

    @property
    def width(self) -> int:
        return len(self.parameters["columns"])

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """In place. NaN becomes the mean."""
        values -= self.parameters["mean"]
        values /= self.parameters["deviation"]
        limit = self.parameters["limit"]
        np.copyto(values, 0, where=np.isnan(values))
        return values.clip(-limit, limit, out=values)

    def check(self, layout: Layout) -> None:
        for name in ("mean", "deviation"):
            self.require_array(self.parameters[name], (self.width,), name)


def plan_columns(columns: list[dict[str, Any]], categories: list[int]) -> named.Columns:
    firsts = offsets_of(np.array(categories, np.int64))
    slot_of = np.full(firsts[-1], -1)
    slots: dict[int, int] = {}
    own = []
    for column in columns:
        code = None if "code" not in column else firsts[column["field"]] + column["code"]
        own.append(-1 if code is None else slots.setdefault(code, len(slots)))
    slot_of[list(slots)] = list(slots.values())
    return named.Columns(
        statistics=np.array([STATISTICS.index(x["statistic"]) for x in columns], np.int64),
        numbers=np.array([x.get("number", 0) for x in columns], np.int64),
        fields=np.array([x.get("field", 0) for x in columns], np.int64),
        slots=np.array(own, np.int64),
        windows=np.array([x.get("window", np.inf) for x in columns], np.float32),
        firsts=firsts,
        slot_of=slot_of,
    )


def measure(events: Ragged, plan: named.Columns) -> np.ndarray:
    """(sequences, columns), in the input's own units."""
    out = aligned(len(events), len(plan.slots))
    codes, numbers = (
        np.require(x, requirements=["C", "W"]) for x in (events.codes, events.numbers)
    )
    workers = threads.workers(len(events) // 16)
    threads.run(named.named_features, workers, codes, numbers, events.offsets, plan, out)
    return out


def compressed(values: np.ndarray, unit: np.ndarray, never: np.ndarray) -> np.ndarray:
    """In place: about logarithmic beyond `unit`. `never` is the value of an undefined feature."""
    np.copyto(values, never, where=np.isnan(values))
    with np.errstate(over="ignore"):
        values /= unit
    return np.arcsinh(values.clip(-1e30, 1e30, out=values), out=values)


class NamedFeatures(DirectBlock):
    """Plain features of a table's unscaled values, whose `categories` have so many codes.

    A column has a `statistic`, and may have a `number` that it is taken of, a `field` and a `code`
    that its events must have, a `window` of ages, and a value for `never`.
    """

    name = "named_features"

    @cached_property
    def _plan(self) -> named.Columns:
        return plan_columns(self.parameters["columns"], self.parameters["categories"])

    @cached_property
    def _never(self) -> np.ndarray:
        return np.array([x.get("never", np.nan) for x in self.parameters["columns"]], np.float32)

    def compute(self, batch: Batch) -> np.ndarray:
        values = measure(batch.events, self._plan)
        return self.standardised(compressed(values, self.parameters["unit"], self._never))

    def check(self, layout: Layout) -> None:
        super().check(layout)
        self.require_array(self.parameters["unit"], (self.width,), "unit")
        self.require(self.parameters["categories"] == layout.categories, "categories")
        for column in self.parameters["columns"]:
            self.require(column["statistic"] in STATISTICS, "statistic")
            self.require(column.get("number", 0) in range(layout.numbers), "number")
            if "code" in column or column["statistic"] == "distinct":
                self.require(column["field"] in range(len(layout.categories)), "field")
                self.require(
                    column.get("code", 0) in range(layout.categories[column["field"]]), "code"
                )


def features_of(blocks: list[NamedFeatures], inputs: RaggedDict) -> np.ndarray:
    return np.concatenate([block.compute(Batch(inputs[block.table])) for block in blocks], axis=1)


class Forecast(DirectBlock):
    """What follows the cut-off, from the named `features` of each table that has dates.

    A small network (`hidden`, `output` and their biases) gives the logit of any event within the
    horizon, then for each total the logarithm of its expectation, given such an event.
    """

    name = "forecast"

    @cached_property
    def _maps(self) -> tuple[LinearMap, LinearMap]:
        return LinearMap(self.parameters["hidden"].T), LinearMap(self.parameters["output"].T)

    @cached_property
    def parts(self) -> list[NamedFeatures]:
        return [NamedFeatures(table, **own) for table, own in self.parameters["features"].items()]

    def logarithms(self, inputs: np.ndarray) -> np.ndarray:
        """The logit, then the logarithm of each expected total."""
        hidden, output = self._maps
        inputs = inputs.clip(*self.parameters["bounds"])  # tenure grows beyond all that it has seen
        units = np.tanh(hidden(inputs, self.parameters["hidden_bias"]))
        values = output(np.concatenate([inputs, units], axis=1), self.parameters["output_bias"])
        np.minimum(values[:, 1:], self.parameters["largest"], out=values[:, 1:])
        values[:, 1:] -= np.logaddexp(0, -values[:, :1])
        return values

    def expected(self, inputs: RaggedDict) -> np.ndarray:
        """The probability, then the totals in the input's units."""
        values = self.logarithms(features_of(self.parts, inputs)).astype(np.float64)
        values[:, 0] = -np.logaddexp(0, -values[:, 0])
        return np.exp(values) * self.parameters["scale"]

    def compute(self, batch: Batch) -> np.ndarray:
        assert batch.inputs is not None
        values = self.logarithms(features_of(self.parts, batch.inputs))
        return self.standardised(values[:, : self.width])

    def check(self, layout: Layout) -> None:
        super().check(layout)
        units, inputs = self.parameters["hidden"].shape
        self.require(inputs == sum(part.width for part in self.parts), "hidden")
        outputs = len(self.parameters["outputs"])
        self.require(self.width <= outputs == len(self.parameters["scale"]), "outputs")
        self.require_array(self.parameters["hidden_bias"], (units,), "hidden_bias")
        self.require_array(self.parameters["output"], (outputs, inputs + units), "output")
        self.require_array(self.parameters["output_bias"], (outputs,), "output_bias")

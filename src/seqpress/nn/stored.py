"""A fitted network as plain data. PyTorch is imported only when it is built."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np

from seqpress.errors import SeqpressError, require
from seqpress.nn.config import DenseConfig, SequenceConfig
from seqpress.ragged import Layout, Ragged

if TYPE_CHECKING:
    import torch

    from seqpress.nn.dense import DenseNetwork
    from seqpress.nn.sequence import SequenceNetwork


class DecodingNetwork(Protocol):
    """What can be asked of any network about a batch and its vectors."""

    def stored(self) -> dict[str, Any]: ...

    def place(self, device: "torch.device") -> None: ...

    def reconstruct(self, batch: Ragged, vectors: np.ndarray) -> Ragged: ...

    def event_losses(self, batch: Ragged, vectors: np.ndarray) -> np.ndarray: ...

    def anomaly_score(self, batch: Ragged, vectors: np.ndarray) -> np.ndarray: ...

    def field_losses(self, batch: Ragged, vectors: np.ndarray) -> tuple[Ragged, np.ndarray]: ...


Config = TypeVar("Config")
Network = TypeVar("Network", bound=DecodingNetwork)


@dataclass
class StoredNetwork(Generic[Config, Network]):
    layout: Layout
    config: Config
    weights: dict[str, Any]
    _built: dict[str, Network] = field(default_factory=dict, repr=False)  # by device

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": {}}

    def _create(self) -> Network:
        raise NotImplementedError

    def build(self, device: str) -> Network:
        """The network with these weights, which its callers share and must not change."""
        require("torch", "Decoding")
        from seqpress.nn.layers import resolve_device
        from seqpress.nn.weights import SizeLimit, restore, seeded

        place = resolve_device(device)
        if str(place) not in self._built:
            try:
                with seeded(0), SizeLimit(self.weights):
                    network = self._create()
                restore(network.stored(), self.weights)
            except (ValueError, TypeError, LookupError, RuntimeError) as error:
                raise SeqpressError(f"This seqpress cannot use the decoder: {error}") from error
            network.place(place)
            self._built[str(place)] = network
        return self._built[str(place)]


class StoredSequenceNetwork(StoredNetwork[SequenceConfig, "SequenceNetwork"]):
    def _create(self) -> "SequenceNetwork":
        from seqpress.nn.sequence import SequenceNetwork

        return SequenceNetwork(self.layout, self.config)


class StoredDenseNetwork(StoredNetwork[DenseConfig, "DenseNetwork"]):
    def _create(self) -> "DenseNetwork":
        from seqpress.nn.dense import DenseNetwork

        return DenseNetwork(self.config)

"""Move weights between a network and nested dicts and lists of arrays.

Each network's `stored()` gives its tensors under the names that a model file uses.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_global_generator = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Initialise float32 networks from a seed, and leave torch's global settings as they were."""
    with _global_generator, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(default)


def to_arrays(tree: Any) -> Any:
    """On the CPU these share the tensors' memory. A tied tensor becomes one array."""
    arrays: dict[int, np.ndarray] = {}

    def convert(node: Any) -> Any:
        if isinstance(node, dict):
            return {name: convert(item) for name, item in node.items()}
        if isinstance(node, list):
            return [convert(item) for item in node]
        if node is not None and id(node) not in arrays:
            arrays[id(node)] = node.numpy(force=True)
        return None if node is None else arrays[id(node)]

    return convert(tree)


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    """The tensors or arrays of a tree, by their paths."""
    if not isinstance(tree, dict | list):
        return {} if tree is None else {path: tree}
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {
        name: leaf for key, item in items for name, leaf in leaves(item, f"{path}/{key}").items()
    }


@torch.no_grad()
def restore(tree: Any, stored: Any) -> None:
    arrays = leaves(stored)
    for name, tensor in leaves(tree).items():
        if name not in arrays or np.shape(arrays[name]) != tensor.shape:
            raise ValueError(f'the weights "{name}" do not fit')
        tensor.copy_(torch.tensor(arrays[name]))


class SizeLimit(TorchFunctionMode):
    """Refuses to build a network far larger than the weights that are there to fill it."""

    def __init__(self, stored: Any) -> None:
        super().__init__()
        self.left = 4 * sum(map(np.size, leaves(stored).values())) + 2**24

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.empty, torch.zeros, torch.ones, torch.randn, torch.full):
            shape = args[0] if isinstance(args[0], tuple) else args
            self.left -= math.prod(shape)
            if self.left < 0:
                raise ValueError("its weights are too few for its architecture")
        return function(*args, **kwargs or {})

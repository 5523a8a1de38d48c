"""Take PyTorch's tensors as arrays, without importing it."""

import sys
from typing import Any


def _as_array(tensor: Any) -> Any:
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
        tensor = tensor.float()
    return tensor.to_dense().numpy(force=True)


def without_tensors(data: Any) -> Any:
    """A tensor, or a list of them, may be on a GPU or need a gradient."""
    torch = sys.modules.get("torch")
    if torch and isinstance(data, torch.Tensor):
        return _as_array(data)
    if torch and isinstance(data, list | tuple) and data and isinstance(data[0], torch.Tensor):
        return [without_tensors(item) for item in data]
    return data

"""Arrays and JSON to one file, and back."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from seqpress.errors import SeqpressError
from seqpress.remote import remote_url
from seqpress.scratch import Workspace, replacing

FORMAT = 6
FINGERPRINT = 16  # hexadecimal digits
DESCRIPTION = "model.json"  # the tensor that holds the JSON, since a header is limited to 100 MB
ARRAY = "$array"  # in the JSON, {ARRAY: name} stands for the tensor of that name
Arrays = dict[str, np.ndarray]


def digest(text: str, arrays: Arrays) -> str:
    hashed = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        hashed.update(f"{name}{array.dtype.name}{array.shape}".encode())
        hashed.update(array.reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()


def _split(content: dict[str, Any]) -> tuple[str, Arrays]:
    """JSON, and the arrays that it refers to. A repeated array is kept once."""
    arrays: Arrays = {}
    names: dict[int, str] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = names.setdefault(id(value), str(len(names)))
        arrays[name] = np.asarray(value, order="C")
        return {ARRAY: name}

    return json.dumps(content, allow_nan=False, default=set_aside), arrays


def short_digest(content: dict[str, Any]) -> str:
    return digest(*_split(content))[:FINGERPRINT]


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    """`content` is JSON values with arrays anywhere among them."""
    text, arrays = _split(content)
    # One entry, because safetensors writes several in no fixed order.
    header = json.dumps({"format": FORMAT, "sha256": digest(text, arrays)})
    description = np.frombuffer(text.encode(), np.uint8)
    with replacing(path) as file:
        file.write(save(arrays | {DESCRIPTION: description}, {"seqpress": header}))


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    workspace = Workspace()
    local = Path(workspace.local(path)).expanduser()
    path = workspace.as_given(local) if remote_url(path) else path
    if not local.is_file():
        raise SeqpressError(f"There is no model file {path}.")
    try:
        with safe_open(local, "numpy") as file:
            header = json.loads((file.metadata() or {})["seqpress"])
            if (version := header["format"]) > FORMAT:
                raise SeqpressError(
                    f"{path} has model format {version}, and this seqpress reads up to {FORMAT}. "
                    "Upgrade seqpress."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        text = header["model"] if version < 3 else arrays.pop(DESCRIPTION).tobytes().decode()
        if digest(text, arrays) != header["sha256"]:
            raise SeqpressError(f"{path} is damaged: its checksum differs. Copy or fit it again.")
    except (
        SafetensorError,
        KeyError,
        TypeError,
        UnicodeError,
        json.JSONDecodeError,
        AttributeError,
    ) as error:
        raise SeqpressError(f"{path} is not a seqpress model, or it is cut short.") from error
    content = json.loads(text, object_hook=lambda x: arrays[x[ARRAY]] if ARRAY in x else x)
    return content | {"format": version, "checksum": header["sha256"]}

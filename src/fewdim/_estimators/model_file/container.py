"""The envelope of a model file: safetensors, with a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fewdim._data.writing import replacing
from fewdim._math.arrays import Array

# Raised whenever an older release could misread what this one writes.
FORMAT = 2

# All metadata is under one key, as safetensors writes several in no fixed order.
KEY = "fewdim"


class Document(NamedTuple):
    """Plain data: anything that JSON can hold, and numeric arrays by name."""

    content: Any
    arrays: dict[str, Array]


def write(path: Path, document: Document) -> None:
    content = json.loads(json.dumps(document.content, default=_plain))
    # safetensors writes an array's bytes as they lie, and reads them back in C order.
    arrays = {name: np.asarray(array, order="C") for name, array in document.arrays.items()}
    envelope = {"format": FORMAT, "checksum": _checksum(content, arrays), "content": content}
    with replacing(path) as file:
        file.write(save(arrays, metadata={KEY: json.dumps(envelope)}))


def read(path: Path) -> tuple[int, Document]:
    """The format version and the document. A foreign file is refused by its header alone."""
    with path.open("rb") as file:
        if not file.seekable():
            raise ValueError(f"{path} is a pipe. A model must be loaded from a file.")
        start = file.read(64)
    foreign = ValueError(f"{path} is not a fewdim model file.")
    try:
        with safe_open(path, "np") as stored:
            metadata = stored.metadata() or {}
            if KEY not in metadata:
                raise foreign
            envelope = _envelope(path, metadata[KEY])
            names = stored.keys()
            arrays = {name: stored.get_tensor(name) for name in names}
    except (SafetensorError, TypeError):
        raise damaged(path) if f'"{KEY}"'.encode() in start else foreign from None
    if envelope["checksum"] != _checksum(envelope["content"], arrays):
        raise damaged(path)
    return envelope["format"], Document(envelope["content"], arrays)


def damaged(path: Path) -> ValueError:
    return ValueError(f"{path} is damaged: it was cut short or changed after it was saved.")


def _plain(value: object) -> object:
    if not isinstance(value, np.generic):
        raise ValueError(f"A model file cannot hold {value!r}, which is a {type(value).__name__}.")
    return value.item()


def _envelope(path: Path, text: str) -> dict[str, Any]:
    try:
        envelope = json.loads(text)
    except (ValueError, RecursionError):
        raise damaged(path) from None
    match envelope:
        case {"format": int(version)} if version > FORMAT:
            raise ValueError(
                f"{path} has format {version}, and this fewdim reads up to format {FORMAT}. "
                "Upgrade with: pip install --upgrade fewdim"
            )
        case {"format": int(version), "checksum": str(), "content": _} if version > 0:
            return dict(envelope)
    raise damaged(path)


def _checksum(content: Any, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()

"""Nested values as JSON and a flat set of arrays, and back. Nothing here can run a file's code."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fewdim._math.arrays import Array


def pack(value: Any, path: str, arrays: dict[str, Array], types: Mapping[str, type]) -> Any:
    """`value` in JSON's terms. Its numeric arrays go into `arrays`, named by their paths.

    `types` names the dataclasses that may occur.
    """

    def each(items: Any) -> dict[str, Any]:
        return {key: pack(item, f"{path}.{key}", arrays, types) for key, item in items}

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "fiub":
            plain = value.astype(str) if value.dtype.kind in "SMm" else value
            return {"labels": list(each(enumerate(plain)).values()), "dtype": value.dtype.str}
        # The order in memory is kept, as it decides the last bit of a matrix product.
        transposed = not value.flags.c_contiguous and abs(value.strides[0]) < abs(value.strides[-1])
        arrays[path] = np.asarray(value.T if transposed else value, order="C")
        return {"array": path, "transposed": transposed}
    if isinstance(value, list | tuple):
        items = list(each(enumerate(value)).values())
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": each(value.items())}
    for name, kind in types.items():
        if type(value) is kind and is_dataclass(value):
            parts = ((field.name, getattr(value, field.name)) for field in fields(value))
            return {"type": name, "fields": each(parts)}
    raise ValueError(f"A model file cannot hold {path}, which is a {type(value).__name__}.")


def unpack(packed: Any, arrays: Mapping[str, Array], types: Mapping[str, type]) -> Any:
    """The value that `pack` was given."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: unpack(item, arrays, types) for key, item in items.items()}

    match packed:
        case list():
            return [unpack(item, arrays, types) for item in packed]
        case {"tuple": items}:
            return tuple(unpack(items, arrays, types))
        case {"dict": items}:
            return each(items)
        case {"array": path, "transposed": transposed}:
            return arrays[path].T if transposed else arrays[path]
        case {"labels": items, "dtype": dtype}:
            return np.array(items, dtype=dtype)
        case {"type": name, "fields": items}:
            return types[name](**each(items))
    return packed

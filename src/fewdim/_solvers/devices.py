"""Where Adam's arrays live: in numpy, or on a PyTorch device. All are in single precision."""

from types import ModuleType
from typing import Any

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._solvers.problem import Dataset


class Device:
    """The main memory, through numpy."""

    xp: ModuleType = np

    def put(self, array: Array) -> Any:
        return array.astype(np.float32, copy=False)

    def put_rows(self, rows: Array) -> Any:
        return rows

    def get(self, array: Any) -> Array:
        return np.asarray(array, dtype=np.float64)

    def draw(self, dataset: Dataset, rows: Any) -> tuple[Any, Any]:
        """The scaled inputs and the targets of these rows."""
        X = dataset.inputs(rows) if dataset.float32_inputs is None else dataset.float32_inputs[rows]
        return self.put(X), self.put(dataset.Y[rows])


class TorchDevice(Device):
    """A PyTorch device. It holds a scaled copy of the dataset in use, so steps move no data."""

    def __init__(self, name: str) -> None:
        try:
            import torch
        except ImportError:
            raise ValueError(
                f'device="{name}" needs PyTorch, which is not installed: pip install torch'
            ) from None
        if name == "cuda" and not torch.cuda.is_available():
            raise ValueError('device="cuda" needs a GPU, but PyTorch finds none. Use device="cpu".')
        self.xp, self.name = torch, name
        self._held: tuple[Dataset, Any, Any] | None = None

    def put(self, array: Array) -> Any:
        return self.xp.tensor(super().put(array), device=self.name)

    def put_rows(self, rows: Array) -> Any:
        return self.xp.tensor(rows, device=self.name)

    def get(self, array: Any) -> Array:
        return super().get(array.cpu().numpy())

    def draw(self, dataset: Dataset, rows: Any) -> tuple[Any, Any]:
        if self._held is None or self._held[0] is not dataset:
            X = self.xp.empty(dataset.X.shape, dtype=self.xp.float32, device=self.name)
            for block in row_blocks(*X.shape):
                X[block] = self.put(dataset.inputs(block))
            self._held = dataset, X, self.put(dataset.Y)
        _, X, Y = self._held
        return X[rows], Y[rows]

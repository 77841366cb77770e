"""The poster's network in PyTorch, its linear layers for your own models, and active subspaces."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, checked_integer
from fewdim._math.cost import balanced_factors, checked_depth
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace

try:
    import torch
    from torch import Tensor, nn
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'This needs PyTorch. Install it with: pip install "fewdim[torch]"', name="torch"
    ) from error

__all__ = ["LinearStack", "ReLUNetwork", "active_subspace", "parameter_groups"]


class LinearStack(nn.Module):
    """``W_m ... W_1 x + b``: a drop-in for ``nn.Linear`` that weight decay drives to low rank.

    Parameters
    ----------
    in_features, out_features, bias, device, dtype
        As in ``nn.Linear``.
    n_layers : int, default=3
        The number m of matrices. Under one ReLU layer and an output layer, it is the poster's
        ``L - 1``.
    width : int, optional
        The size between the matrices, which limits the rank. The default is the smaller of
        `in_features` and `out_features`, which loses nothing.

    Attributes
    ----------
    factors : ParameterList
        ``W_1, ..., W_m``. Each starts as the weight of an ``nn.Linear`` of its shape would.
    bias : Parameter of shape (out_features,), or None
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        n_layers: int = 3,
        width: int | None = None,
    ) -> None:
        super().__init__()
        self.in_features = checked_integer(in_features, "in_features", 1)
        self.out_features = checked_integer(out_features, "out_features", 1)
        width = min(in_features, out_features) if width is None else width
        inner = [checked_integer(width, "width", 1)] * (
            checked_integer(n_layers, "n_layers", 1) - 1
        )
        layers = [
            nn.Linear(inputs, outputs, bias and i == len(inner), device, dtype)
            for i, (inputs, outputs) in enumerate(pairwise([in_features, *inner, out_features]))
        ]
        self.factors = nn.ParameterList(layer.weight for layer in layers)
        self.bias: nn.Parameter | None
        self.register_parameter("bias", layers[-1].bias)

    @property
    def weight(self) -> Tensor:
        """The product ``W_m ... W_1``, of shape (out_features, in_features).

        It is computed on each use, so initialise or edit `factors` instead.
        """
        first, *others = self.factors
        product: Tensor = first
        for factor in others:
            product = factor @ product
        return product

    def forward(self, x: Tensor) -> Tensor:
        """Map shape (..., in_features) to (..., out_features)."""
        # Either the batch's rows or the columns of W_1 pass through the layers: take the fewer.
        if x.shape[:-1].numel() > self.in_features:
            return nn.functional.linear(x, self.weight, self.bias)
        *others, last = self.factors
        for factor in others:
            x = nn.functional.linear(x, factor)
        return nn.functional.linear(x, last, self.bias)

    def collapse(self) -> nn.Linear:
        """A new ``nn.Linear`` that computes the same function, for inference."""
        with torch.no_grad():
            # On the meta device the layer draws no random numbers for weights it would discard.
            layer = nn.Linear(self.in_features, self.out_features, self.bias is not None, "meta")
            layer.weight = nn.Parameter(self.weight.clone())
            if self.bias is not None:
                layer.bias = nn.Parameter(self.bias.clone())
        return layer.train(self.training)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"


class ReLUNetwork(nn.Module):
    """``a . relu(W_{L-1} ... W_1 x + b) + c``, the poster's equation (2).

    Parameters
    ----------
    in_features : int
        The number d of inputs.
    width : int
        The number K of ReLU units.
    depth : int, default=4
        The poster's L, from 2. At 2 there is no extra linear layer.
    inner_width : int, optional
        The size between the linear layers. The default is `width`, as on the poster;
        `in_features` reaches the same functions at the same cost, with less work.
    out_features : int, optional
        The number of outputs. By default there is one, and values have no axis for it.
    device, dtype
        As in ``nn.Linear``.

    Attributes
    ----------
    stack : LinearStack
        ``W_1, ..., W_{L-1}`` and b.
    head : nn.Linear
        a and c.
    """

    def __init__(
        self,
        in_features: int,
        width: int,
        depth: int = 4,
        *,
        inner_width: int | None = None,
        out_features: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.depth, self.out_features = checked_depth(depth), out_features
        width = checked_integer(width, "width", 1)
        inner = width if inner_width is None else checked_integer(inner_width, "inner_width", 1)
        outputs = 1 if out_features is None else checked_integer(out_features, "out_features", 1)
        self.stack = LinearStack(
            in_features, width, True, device, dtype, n_layers=depth - 1, width=inner
        )
        self.head = nn.Linear(width, outputs, True, device, dtype)

    def forward(self, x: Tensor) -> Tensor:
        """Map shape (..., d) to (...), or to (..., out_features) if that was given."""
        values: Tensor = self.head(torch.relu(self.stack(x)))
        return values.squeeze(-1) if self.out_features is None else values

    def cost(self) -> Tensor:
        """``C_L = (|a|^2 + sum_i |W_i|_F^2) / L``, the poster's equation (3), with its gradient."""
        squares = [W.square().sum() for W in (*self.stack.factors, self.head.weight)]
        return torch.stack(squares).sum() / self.depth

    def to_network(self) -> Network:
        """The same function as one shallow `Network`. The layers are multiplied in float64."""
        W, *others = map(_to_numpy, self.stack.factors)
        for factor in others:
            W = factor @ W
        assert self.stack.bias is not None
        b, a, c = map(_to_numpy, (self.stack.bias, self.head.weight, self.head.bias))
        return Network(W, b, a[0], c[0]) if self.out_features is None else Network(W, b, a.T, c)

    @classmethod
    def from_network(
        cls,
        network: Network,
        depth: int = 4,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """The same function at any depth, with W split into its balanced factors.

        The size between the linear layers is the rank of W. A network with soft kinks is refused,
        since ReLU units cannot equal it.
        """
        if network.softness.any():
            raise ValueError(
                "This network has soft kinks, which ReLU units cannot match. Fit with "
                "smoothness=0, or sharpen it: Network(net.W, net.b, net.a, net.c)."
            )
        (units, inputs), factors = network.W.shape, balanced_factors(network.W, depth)
        module = cls(
            inputs,
            max(units, 1),
            depth,
            inner_width=max(len(factors[0]), 1),
            out_features=network.c.size if network.c.ndim else None,
            device="meta",
            dtype=dtype,
        ).to_empty(device=torch.get_default_device() if device is None else device)
        targets = (*module.stack.factors, module.stack.bias, module.head.weight, module.head.bias)
        sources = (*factors, network.b, np.atleast_2d(network.a.T), np.atleast_1d(network.c))
        with torch.no_grad():
            for target, source in zip(targets, sources, strict=True):
                assert target is not None
                # A constant network has no units or no directions, and gets one that is zero.
                target.copy_(torch.tensor(source) if source.size else torch.zeros(()))
        return module


def parameter_groups(module: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """Optimiser groups that decay a module's weights and not its biases.

    With ``Adam`` or ``SGD`` and the mean squared error, a `ReLUNetwork` then minimises
    ``MSE + eta C_L`` with ``eta = weight_decay * L / 2``. ``AdamW`` minimises something else.

    Parameters
    ----------
    module : nn.Module
        A parameter with two or more axes counts as a weight. So the gains of normalisation
        layers are spared, like biases.
    weight_decay : float

    Returns
    -------
    list of two groups
        The weights, then the rest.
    """
    if not 0 <= weight_decay < np.inf:
        raise ValueError(f"weight_decay must be finite and not negative, but is {weight_decay!r}.")
    return [
        {"params": [p for p in module.parameters() if p.ndim >= 2], "weight_decay": weight_decay},
        {"params": [p for p in module.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]


def active_subspace(
    module: nn.Module, X: ArrayLike | Tensor, *, batch_size: int = 1024
) -> ActiveSubspace:
    """The active subspace of any differentiable module with one output, by autograd.

    Parameters
    ----------
    module : nn.Module
        Maps a batch of n inputs to shape (n,) or (n, 1), each row by itself. It runs in
        evaluation mode, and its modes and gradients are left as they were.
    X : array or tensor of shape (n, ...)
        A sample of the inputs. Each batch is cast to the module's device and type. Further axes,
        such as an image's, are flattened in the result.
    batch_size : int, default=1024
        Rows in one pass. Memory does not grow with n.
    """
    batch_size = checked_integer(batch_size, "batch_size", 1)
    rows = X if isinstance(X, Tensor) else np.asarray(X)
    if rows.ndim < 2 or 0 in rows.shape:
        raise ValueError(f"X must have shape (n, d), not empty, but has shape {tuple(rows.shape)}.")
    tensors = chain(module.parameters(), module.buffers())
    like = next((tensor for tensor in tensors if tensor.is_floating_point()), None)
    # R stands for all the gradients G so far: R^T R = G^T G, in at most 2 d rows.
    R: Array = np.empty((0, int(np.prod(rows.shape[1:]))))
    with _evaluating(module), torch.inference_mode(False), torch.enable_grad():
        for start in range(0, len(rows), batch_size):
            block = rows[start : start + batch_size]
            x = block.detach().clone() if isinstance(block, Tensor) else torch.tensor(block.copy())
            x = x.double() if like is None else x.to(like)
            R = np.vstack([R, _gradients(module, x)])
            if len(R) > 2 * R.shape[1]:
                R = np.asarray(np.linalg.qr(R, mode="r"))
    return ActiveSubspace.from_gradients(R * np.sqrt(len(R) / len(rows)))


def _gradients(module: nn.Module, x: Tensor) -> Array:
    """The gradient at each row of x, of shape (n, d)."""
    if not x.isfinite().all():
        raise ValueError("X contains NaN or infinity.")
    # The module gets a copy, as it may work in place.
    values = module(x.requires_grad_().clone())
    if not isinstance(values, Tensor) or values.shape not in ((len(x),), (len(x), 1)):
        gave = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values)
        raise ValueError(
            f"The module must give one number for each row, but gave {gave} for {len(x)} rows."
        )
    if not values.requires_grad:
        raise ValueError("The module's output is cut off from autograd, so it has no gradient.")
    (gradients,) = torch.autograd.grad(values.sum(), x, materialize_grads=True)
    if not gradients.isfinite().all():
        raise ValueError("The module's gradient is NaN or infinite at a row of X.")
    return _to_numpy(gradients).reshape(len(x), -1)


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode, so that dropout is off and batch normalisation does not mix rows."""
    modes = [(part, part.training) for part in module.modules()]
    # cuDNN has no backward pass for a recurrent layer in this mode. PyTorch's own kernels do.
    recurrent = any(isinstance(part, nn.RNNBase | torch.jit.ScriptModule) for part, _ in modes)
    with_cudnn = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = with_cudnn and not recurrent
    module.eval()
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = with_cudnn
        for part, training in modes:
            part.training = training


def _to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()

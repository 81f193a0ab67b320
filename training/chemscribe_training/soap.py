"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariance."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _VARIANCE, _COVARIANCE = 0.9, 0.99, 0.99
# Longer axes keep their own basis: rotating them costs more than it gains.
_MAX_AXIS = 1024
_REFRESH_EVERY = 40


class Soap:
    """Steps are `rate * size`, with a size for each parameter. Vectors get plain Adam."""

    def __init__(self, sizes: dict[torch.nn.Parameter, Tensor]) -> None:
        self.parameters = list(sizes)
        self.state: list[dict[str, Any]] = [_initial_state(p, size) for p, size in sizes.items()]

    @torch.no_grad()
    def update(self, index: int, gradient: Tensor, rate: float, step: int) -> None:
        """Move one parameter; `step` counts from 1. Different indices may run in parallel."""
        state = self.state[index]
        bases = state["bases"]
        state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        state["variance"].lerp_(_rotate(gradient, bases).square(), 1 - _VARIANCE)
        deviation = (state["variance"] / (1 - _VARIANCE**step)).sqrt_().add_(1e-12)
        direction = _rotate(_rotate(state["mean"], bases) / deviation, bases, back=True)
        self.parameters[index].addcmul_(direction, state["size"], value=-rate / (1 - _MOMENTUM**step))
        for axis, covariance in state["covariances"].items():
            rows = gradient.T if axis else gradient
            covariance.addmm_(rows, rows.T, beta=_COVARIANCE, alpha=1 - _COVARIANCE)
            if step in (4, 10, 20) or step % _REFRESH_EVERY == 0:
                _refresh(state, axis)


def _initial_state(parameter: Tensor, size: Tensor) -> dict[str, Any]:
    axes = [a for a in range(2) if parameter.ndim == 2 and parameter.shape[a] <= _MAX_AXIS]
    bases = {axis: torch.eye(parameter.shape[axis], device=parameter.device) for axis in axes}
    return {
        "size": size.detach().clone(),
        "mean": torch.zeros_like(parameter),
        "variance": torch.zeros_like(parameter),
        "bases": bases,
        "covariances": {axis: torch.zeros_like(basis) for axis, basis in bases.items()},
    }


def _rotate(x: Tensor, bases: dict[int, Tensor], back: bool = False) -> Tensor:
    for axis, basis in bases.items():
        turn = basis.T if back else basis
        x = x @ turn if axis else turn.T @ x
    return x


def _refresh(state: dict[str, Any], axis: int) -> None:
    """One power iteration toward the eigenvectors, carrying the variances to the new basis."""
    old, covariance = state["bases"][axis], state["covariances"][axis]
    stretched = covariance @ old / (covariance.trace() + 1e-30) + 1e-7 * old
    order = (old * stretched).sum(0).argsort(descending=True)
    new = state["bases"][axis] = torch.linalg.qr(stretched[:, order])[0].contiguous()
    state["variance"] = _rotate(state["variance"], {axis: (old.T @ new).square()})

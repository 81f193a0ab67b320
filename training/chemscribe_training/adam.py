"""Adam with a step size for each parameter, or each element of one, as `torch.optim` has not."""

import torch
from torch import Tensor

_MOMENTUM, _VARIANCE = 0.9, 0.99


class RelativeAdam:
    def __init__(self, sizes: dict[torch.nn.Parameter, Tensor]) -> None:
        self.parameters = list(sizes)
        self.state = [
            {
                "size": size.detach().clone(),
                "mean": torch.zeros_like(p),
                "variance": torch.zeros_like(p),
            }
            for p, size in sizes.items()
        ]

    @torch.no_grad()
    def update(self, index: int, parts: tuple[Tensor, ...], rate: float, step: int) -> None:
        """Move one parameter by the sum of its gradient's `parts`; `step` counts from 1."""
        state, gradient = self.state[index], sum(parts[1:], parts[0])
        state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        state["variance"].lerp_(gradient.square(), 1 - _VARIANCE)
        deviation = (state["variance"] / (1 - _VARIANCE**step)).sqrt_().add_(1e-12)
        factor = -rate / (1 - _MOMENTUM**step)
        self.parameters[index].addcmul_(state["mean"] / deviation, state["size"], value=factor)

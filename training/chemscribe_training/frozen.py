"""Run the frozen base weights through the engine's int8 kernels while an adapter trains.

Their products, forward and backward, are nine tenths of a float32 training step on a CPU.
"""

from functools import partial
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor

from chemscribe_kernels import dense, int8_weights
from chemscribe_kernels.int8_tile import INSTRUCTION_SET

_BLOCK = 256


class _Product:
    """`x @ weights`, for an `x` that is dense or mostly zero."""

    def __init__(self, weights: Tensor, sparse: bool) -> None:
        # Rows of very different size would leave the small ones no bits; `x` takes their scale.
        self._balance = weights.norm(dim=1).clamp_min(1e-6) ** 0.5
        pack = int8_weights.pack_rows if sparse else int8_weights.pack_panels
        self._packed = pack(
            *int8_weights.quantise((weights / self._balance[:, None]).contiguous().numpy())
        )
        self._columns, self._sparse = weights.shape[1], sparse

    def __call__(self, x: Tensor) -> Tensor:
        rows = (x.detach() * self._balance).contiguous().numpy()
        out = torch.empty(len(rows), self._columns)
        if self._sparse:
            dense.add_sparse_matmul(rows, self._packed, out.zero_().numpy(), False)
        else:
            for i in range(0, len(rows), _BLOCK):
                dense.matmul(rows[i : i + _BLOCK], self._packed, out.numpy()[i : i + _BLOCK], False)
        return out


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forward: _Product, backward: _Product, x: Tensor) -> Tensor:
        context.product = backward
        return forward(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.product(gradient)


def freeze_in_int8(model: PeftModel) -> None:
    """Does nothing where the kernels are not fast, or the layers' sizes do not suit them."""
    relu = model.get_base_model().config.dense_act_fn == "relu"
    for name, module in model.named_modules():
        if isinstance(module, LoraLinear) and INSTRUCTION_SET != "portable":
            weights = module.weight.detach()
            if int8_weights.packable(*weights.shape):
                forward = _Product(weights.T, sparse=relu and name.endswith(".wo"))
                backward = _Product(weights, sparse=relu and name.endswith(".wi"))
                module.base_layer.forward = partial(_Frozen.apply, forward, backward)

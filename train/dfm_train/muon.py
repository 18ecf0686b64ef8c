"""Muon that follows autocast. PyTorch's own always works in bfloat16, which most CPUs emulate very slowly."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
# A quintic that drives every singular value to about 1.
QUINTIC = (3.4445, -4.775, 2.0315)
# Updates of AdamW's usual size let the two share a learning rate.
UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[matrix.shape].append(matrix)
        # Matrices of one shape go together, for fewer calls.
        for shape, matrices in by_shape.items():
            for matrix in matrices:
                if not self.state[matrix]:
                    self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            directions = orthogonalised(torch.stack(gradients).lerp(torch.stack(momenta), MOMENTUM)).float()
            changes = directions * (UPDATE_RMS * max(shape) ** 0.5) + torch.stack(matrices) * group["weight_decay"]
            torch._foreach_sub_(matrices, (changes * group["lr"]).contiguous().unbind())


def orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = QUINTIC
    x: Tensor = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = linear * x + (cubic * gram + quintic * gram @ gram) @ x
    return x

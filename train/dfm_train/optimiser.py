"""Adam, with Muon on the hidden matrices by default, at a rate that warms up, holds, then falls linearly."""

import torch
from torch import Tensor, nn

from dfm_train.config import StageConfig
from dfm_train.muon import Muon

MAX_GRADIENT_NORM = 3.0


class Optimiser:
    def __init__(self, parameters: dict[str, nn.Parameter], settings: StageConfig) -> None:
        self._settings, self._parameters, uses_muon = settings, parameters, settings.optimiser == "muon"
        hidden = {name: value for name, value in parameters.items() if uses_muon and _is_hidden_matrix(name, value)}
        others = {name: value for name, value in self._parameters.items() if name not in hidden}
        device = next(iter(parameters.values())).device
        adam = torch.optim.AdamW(
            others.values(), betas=(0.9, 0.98), weight_decay=0, fused=True, capturable=device.type == "cuda"
        )
        self._groups: list[tuple[torch.optim.Optimizer, dict[str, nn.Parameter]]] = [(adam, others)]
        if hidden:
            self._groups.append((Muon(hidden.values(), settings.weight_decay), hidden))
        # A tensor, so that a recorded CUDA graph sees it change.
        self._rate = torch.zeros((), device=device)
        for optimiser, _ in self._groups:
            optimiser.param_groups[0]["lr"] = self._rate

    def differentiate(self, loss: Tensor) -> Tensor:
        """Replace the gradients with those of `loss`, clipped. Returns whether they are finite."""
        for optimiser, _ in self._groups:
            optimiser.zero_grad()
        loss.backward()
        return nn.utils.clip_grad_norm_(self._parameters.values(), MAX_GRADIENT_NORM).isfinite()

    def schedule(self, step: int) -> None:
        self._rate.fill_(learning_rate(self._settings, step))

    def update(self) -> None:
        for optimiser, _ in self._groups:
            optimiser.step()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for optimiser, parameters in self._groups
            for name, parameter in parameters.items()
            for key, value in optimiser.state[parameter].items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for path, value in tensors.items():
            name, key = path.split("/")
            for optimiser, parameters in self._groups:
                if name in parameters:
                    optimiser.state[parameters[name]][key] = value.to(parameters[name].device, copy=True)


def learning_rate(settings: StageConfig, step: int) -> float:
    warming = (step + 1) / (settings.warmup_steps + 1)
    cooling = (settings.steps - step) / max(settings.decay_fraction * settings.steps, 1)
    return settings.learning_rate * min(warming, cooling, 1)


def _is_hidden_matrix(name: str, value: Tensor) -> bool:
    # Heads and frequency mixes learn better with a step size for each entry.
    return value.ndim == 2 and min(value.shape) >= 16 and not name.endswith(".matrix")

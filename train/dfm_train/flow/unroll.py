"""The Euler solver over batches of whole sequences, with gradients. The engine's solver must match it."""

from typing import NamedTuple

import torch
from torch import Tensor

from dfm_train.networks.encoder import Latent
from dfm_train.networks.layers import State
from dfm_train.networks.model import DfmModel


class StepState(NamedTuple):
    """Each Euler step has a memory of its own, which sees only the frames that take that step."""

    encoder: State
    velocity: State


def initial_step_state(model: DfmModel, streams: int) -> StepState:
    return StepState(model.encoder.initial_state(streams), model.velocity.initial_state(streams))


def unroll(
    model: DfmModel, x0: Tensor, fractions: Tensor, states: list[StepState]
) -> tuple[list[Tensor], list[StepState]]:
    """Each frame's latest estimate x̂1 after every step, and the new states. The last estimate is the result.

    `fractions` is (stream, time, step), from `step_fractions`. Frames that take a step are moved to the
    front, in order. The others run behind them as padding: their estimates are dropped, but they do
    reach the state, which is therefore exact only for streams with no gaps.
    """
    x, estimate, carry = x0, x0, None
    estimates, new_states = [], []
    for fraction, state in zip(fractions.unbind(2), states, strict=False):
        idle = fraction == 0
        order = idle.to(torch.uint8).argsort(dim=1, stable=True)
        restore = order.argsort(dim=1)
        step_x = _reorder_frames(x, order)
        with torch.no_grad():
            z, encoder_state = model.encoder(step_x, state.encoder)
        step_carry = z if carry is None else _reorder_latent(carry, order)
        step_estimate, step_carry, velocity_state = model.velocity(
            step_x, _reorder_frames(x0, order), z, step_carry, state.velocity
        )
        carry = _reorder_latent(step_carry, restore)
        estimate = torch.where(idle[..., None, None], estimate, _reorder_frames(step_estimate, restore))
        x = x + fraction[..., None, None] * (estimate.detach() - x)
        estimates.append(estimate)
        new_states.append(StepState(encoder_state, velocity_state))
    return estimates, new_states + states[len(new_states) :]


def _flat_index(order: Tensor, time_stride: int, stream_stride: int) -> Tensor:
    return order * time_stride + torch.arange(len(order), device=order.device)[:, None] * stream_stride


def _reorder_frames(frames: Tensor, order: Tensor) -> Tensor:
    return frames.flatten(0, 1).index_select(0, _flat_index(order, 1, order.shape[1]).flatten()).view(frames.shape)


def _reorder_latent(latent: Latent, order: Tensor) -> Latent:
    index = _flat_index(order, len(order), 1).T.flatten()
    return Latent(*(part.flatten(1, 2).index_select(1, index).view(part.shape) for part in latent))

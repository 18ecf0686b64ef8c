"""The solver over batches of whole sequences, with gradients. The engine's must match it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dfm_stream.flow import integrate
from dfm_stream.schedule import StepSizes, plan_calls, uniform_sizes
from dfm_train.networks.encoder import Latent
from dfm_train.networks.layers import State
from dfm_train.networks.model import DfmModel


class StepState(NamedTuple):
    """Each call of the networks has a memory of its own, which sees only the frames that make that call."""

    encoder: State
    velocity: State


class Trajectory(NamedTuple):
    # Where each call was made, and then the result.
    points: list[Tensor]
    # Each frame's latest x̂1 after every call.
    estimates: list[Tensor]
    carry: Latent
    states: list[StepState]


def initial_step_state(model: DfmModel, streams: int) -> StepState:
    return StepState(model.encoder.initial_state(streams), model.velocity.initial_state(streams))


def call_networks(
    model: DfmModel, x: Tensor, x0: Tensor, zeta: Tensor, carry: Latent | None, state: StepState
) -> tuple[Tensor, Latent, StepState]:
    """x̂1, and the next call's carry. `zeta` is (stream, time, 1)."""
    z, encoder_state = model.encoder(x, state.encoder)
    estimate, next_carry, velocity_state = model.velocity(x, x0, zeta, z, carry or z, state.velocity)
    return estimate, next_carry, StepState(encoder_state, velocity_state)


def solve_uniformly(model: DfmModel, x0: Tensor, start: Tensor, steps: int) -> Trajectory:
    sizes = np.stack([uniform_sizes(x0.shape[1], steps)] * len(x0))
    return unroll(model, x0, start, sizes, [initial_step_state(model, len(x0))] * steps * model.flow.calls_per_step)


def unroll(
    model: DfmModel, x0: Tensor, start: Tensor, sizes: StepSizes, states: list[StepState], *, through: bool = False
) -> Trajectory:
    """`sizes` is (stream, time, step). With `through`, gradients pass from each call to the estimates before it.

    Frames that make a call are moved to the front, in order. The others run behind them as padding: their estimates
    are dropped, but they do reach the state, which is therefore exact only for streams with no gaps.
    """
    plan = plan_calls(sizes.reshape(-1, sizes.shape[2]), model.flow.calls_per_step)
    zetas, fractions = (torch.from_numpy(part).to(x0.device).T.reshape(-1, *x0.shape[:2], 1) for part in plan)
    points, estimates, carries, states = [], [x0], list[Latent](), list(states)

    def estimate(call: int, x: Tensor) -> Tensor:
        idle = fractions[call] == 0
        order = idle[..., 0].to(torch.uint8).argsort(dim=1, stable=True)
        restore = order.argsort(dim=1)
        moved_x, moved_x0, zeta = (_reorder_frames(part, order) for part in (x, x0, zetas[call]))
        carry = _reorder_latent(carries[-1], order) if call else None
        moved_estimate, carry, states[call] = call_networks(model, moved_x, moved_x0, zeta, carry, states[call])
        points.append(x)
        carries.append(_reorder_latent(carry, restore))
        estimates.append(torch.where(idle[..., None], estimates[-1], _reorder_frames(moved_estimate, restore)))
        return estimates[-1] if through else estimates[-1].detach()

    result = integrate(estimate, start, fractions[..., None].unbind(), model.flow.calls_per_step)
    return Trajectory([*points, result], estimates[1:], carries[-1], states)


def _flat_index(order: Tensor, time_stride: int, stream_stride: int) -> Tensor:
    return order * time_stride + torch.arange(len(order), device=order.device)[:, None] * stream_stride


def _reorder_frames(frames: Tensor, order: Tensor) -> Tensor:
    return frames.flatten(0, 1).index_select(0, _flat_index(order, 1, order.shape[1]).flatten()).view(frames.shape)


def _reorder_latent(latent: Latent, order: Tensor) -> Latent:
    index = _flat_index(order, len(order), 1).T.flatten()
    return Latent(*(part.flatten(1, 2).index_select(1, index).view(part.shape) for part in latent.parts))

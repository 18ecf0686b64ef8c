import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream.flow import Flow
from dfm_stream.schedule import uniform_sizes
from dfm_train.checkpoint import load_checkpoint
from dfm_train.data.batches import Batch
from dfm_train.flow.path import point_on_path
from dfm_train.flow.unroll import initial_step_state, unroll
from dfm_train.losses import EnhancementLoss
from dfm_train.stages.discriminative import DiscriminativeStage

CHECKPOINT = load_checkpoint("default")
FRAMES = torch.randn(2, 30, 2, 176, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def solve(model, x0, steps, states=None):
    sizes = np.stack([uniform_sizes(x0.shape[1], steps)] * len(x0))
    run = unroll(model, x0, x0, sizes, states or [initial_step_state(model, len(x0))] * steps)
    return run.points[-1], run.states


@given(st.integers(1, 29), st.integers(1, 3))
def test_segments_with_carried_state_equal_the_whole(cut, steps):
    model = CHECKPOINT.model()
    start, states = solve(model, FRAMES[:, :cut], steps)
    rest, _ = solve(model, FRAMES[:, cut:], steps, states)
    torch.testing.assert_close(torch.cat([start, rest], 1), solve(model, FRAMES, steps)[0], atol=1e-4, rtol=0)


def test_streams_in_a_batch_are_independent():
    model = CHECKPOINT.model()
    torch.testing.assert_close(solve(model, FRAMES, 2)[0][1:], solve(model, FRAMES[1:], 2)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("steps", [1, 4])
def test_the_flow_starts_out_as_the_discriminative_model(steps):
    model = CHECKPOINT.model()
    DiscriminativeStage(model, CHECKPOINT.config).prepare_release([])
    expected = model.decoder(model.encoder(FRAMES, model.encoder.initial_state(2))[0], FRAMES)
    torch.testing.assert_close(solve(model, FRAMES, steps)[0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("flow", "expected"),
    [(Flow(), [5, 3, 1]), (Flow("zero", sigma=1, sigma_min=0.25), [1, 1.125, 1.25])],
    ids=["DFM", "plain"],
)
def test_the_path_runs_from_its_start_to_clean(flow, expected):
    assert point_on_path(flow, torch.tensor(4.0), torch.tensor(1.0), 1, torch.tensor([0, 0.5, 1])).tolist() == expected


@pytest.mark.parametrize("scale", [0, 1])
def test_the_loss_grows_with_the_error_and_has_finite_gradients_even_on_silence(scale):
    clean = FRAMES * scale
    estimates = [(clean + error * FRAMES.flip(1)).requires_grad_() for error in (0, 0.1, 0.5)]
    losses, _ = EnhancementLoss(CHECKPOINT.config.loss, CHECKPOINT.config.signal)(
        estimates, Batch(clean, clean, torch.ones(2, 30, 1, 1))
    )
    assert 0.02 > losses[0] < losses[1] < losses[2]
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(losses.sum(), estimates))

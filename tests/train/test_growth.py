from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dfm_export.parity import probe_frames
from dfm_stream import DfmError
from dfm_train.checkpoint import load_checkpoint
from dfm_train.config import Config
from dfm_train.recipe import plan_stages

SHIPPED = load_checkpoint("default")
MOST_ADDED = {"patch_width": 20, "patch_convs": 2, "filter_frames": 2, "bands": 12, "encoder_blocks": 2}
FRAMES = torch.from_numpy(probe_frames(SHIPPED.config.signal, 1)[:40])[None]


def start(added, steps=1):
    network = {key: getattr(SHIPPED.config.network, key) + count for key, count in added.items()}
    config = Config.model_validate({"network": network, "discriminative": {"steps": steps}})
    return plan_stages(config, Path("no such run"), "default")[0].model()


def estimate(model):
    return model.decoder(model.encoder(FRAMES, model.encoder.initial_state(1))[0], FRAMES)


@settings(max_examples=12)
@given(st.fixed_dictionaries({key: st.integers(0, most) for key, most in MOST_ADDED.items()}))
def test_a_larger_network_starts_out_with_the_same_estimate(added):
    torch.testing.assert_close(estimate(start(added)), estimate(SHIPPED.model()), atol=1e-4, rtol=0)


def test_the_copies_of_a_band_learn_apart():
    model = start(MOST_ADDED)
    estimate(model).square().sum().backward()
    positions = model.encoder.band_position
    copies = (positions[1:] == positions[:-1]).flatten(1).all(1)
    apart = (positions.grad.diff(dim=0).norm(dim=-1) / positions.grad[1:].norm(dim=-1)).flatten()
    assert copies.sum() == MOST_ADDED["bands"]
    assert apart[copies].min() > 0.005


@pytest.mark.parametrize(
    ("added", "steps", "message"),
    [({"bands": -1}, 1, "must match"), ({"band_width": 4}, 1, "must match"), ({"bands": 1}, 0, "discriminative.steps")],
)
def test_what_cannot_grow_is_refused(added, steps, message):
    with pytest.raises(DfmError, match=message):
        start(added, steps)

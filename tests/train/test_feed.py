import itertools

import numpy as np
import torch

from dfm_train.data.batches import Batch
from dfm_train.feed import LANES, Feed
from dfm_train.flow.unroll import StepState

STREAMS, SEGMENTS = 16, 3


def taken(count, *, repeats=1, lost=()):
    """Each step's frames and starting states, one for each stream. A frame is 10 × its batch + its segment.

    A segment leaves its frames as the state.
    """
    frames = torch.arange(SEGMENTS).float().expand(STREAMS, -1)
    scenes = (Batch(*[frames + 10 * number] * 3) for number in itertools.count(1))
    fresh = [StepState((torch.zeros(STREAMS, 1),), ())]
    feed, seen = Feed(scenes, 1, fresh, repeats, np.random.default_rng(0), torch.device("cpu")), []
    for step in range(count):
        batch, (state,) = feed.take()
        seen.append([batch.noisy.flatten(), state.encoder[0].flatten()])
        if step not in lost:
            feed.carry([StepState((batch.noisy,), ())])
    return np.array(seen).swapaxes(0, 1)


def test_state_follows_a_scene_and_about_half_the_streams_take_it_into_the_next():
    for repeats in (1, 3):
        frames, states = taken(60, repeats=repeats)
        assert not states[:LANES].any()
        earlier, frames, states = frames[:-LANES], frames[LANES:], states[LANES:]
        opens = frames % 10 == 0
        assert (frames == earlier + 1)[~opens].all()
        assert (states == earlier * ((states > 0) | ~opens)).all()
        assert 0.4 < (states[opens] > 0).mean() < 0.6


def test_lanes_open_their_scenes_at_different_times():
    frames, _ = taken(10 * LANES)
    opens = (frames[LANES:, 0] % 10 == 0).reshape(-1, LANES)
    assert opens.any(1).all()
    assert not opens.all(1).any()


def test_a_lane_starts_afresh_after_a_bad_step():
    assert taken(LANES + 2)[1][-1].all()
    assert not taken(LANES + 2, lost=[1])[1][-1].any()


def test_repeats_regroup_earlier_scenes():
    frames, _ = taken(90, repeats=3)
    batches = frames[frames[:, 0] % 10 == 0] // 10
    for index, batch in enumerate(batches):
        assert (batch <= 1 + index // 3).all() if index % 3 else (batch == 1 + index // 3).all()
    assert len(set(batches[-1]) | set(batches[-2])) > 4

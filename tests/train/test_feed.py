import itertools

import numpy as np
import torch

from dfm_train.data.batches import Batch, Segment
from dfm_train.feed import Feed
from dfm_train.flow.unroll import StepState


def states(value):
    return [StepState((torch.full((2, 1), float(value)),), ())]


def taken(repeats, count, *, lanes=2, keep=(1, 1), lost=()):
    """Each segment's number and its streams' starting state, when a segment leaves its number as the state."""
    segments = (
        Segment(Batch(*[torch.tensor(number)] * 3), number % lanes, torch.tensor(keep)) for number in itertools.count(1)
    )
    feed, rng, seen = Feed(segments, states(0), repeats, torch.device("cpu")), np.random.default_rng(0), []
    for _ in range(count):
        batch, (state,) = feed.take(rng)
        seen.append((int(batch.noisy), state.encoder[0].flatten().tolist()))
        if batch.noisy not in lost:
            feed.carry(states(batch.noisy))
    return seen


def test_state_follows_its_lane_for_the_streams_that_keep_it():
    assert taken(1, 4, keep=(1, 0)) == [(1, [0, 0]), (2, [0, 0]), (3, [1, 0]), (4, [2, 0])]


def test_a_lane_starts_afresh_after_a_bad_step():
    assert taken(1, 4, lanes=1, lost=[2]) == [(1, [0, 0]), (2, [1, 1]), (3, [0, 0]), (4, [3, 3])]


def test_repeats_reuse_earlier_segments_with_their_state_and_disturb_no_lane():
    seen = taken(3, 60)
    assert seen[::3] == taken(1, 20)
    assert all(segment in seen[: index + 1 : 3] for index, segment in enumerate(seen))
    assert len({number for number, _ in seen[-20::3]}) > 2

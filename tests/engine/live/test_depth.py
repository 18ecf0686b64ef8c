import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream.live.depth import Depth
from dfm_stream.live.worker import BlockReport

SPEECH, PAUSE = np.full(8, 0.1, np.float32), np.zeros(8, np.float32)


def block(stall=0.0, dry=False, audio=SPEECH):
    return BlockReport(audio, audio, 1, 0.001, 0.002, stall, dry)


def calm(seconds):
    return [block()] * round(seconds * 100)


@pytest.mark.parametrize(("stall", "extra"), [(0, 0.02), (0.015, 0.02), (0.03, 0.04), (0.055, 0.06), (0.2, 0)])
def test_a_device_that_ran_dry_gets_what_would_have_hidden_the_stall(stall, extra):
    depth = Depth(0.01)
    assert depth.extra_seconds([block(stall)]) == 0
    assert depth.extra_seconds([block(), block(dry=True), block(dry=True)]) == pytest.approx(extra)


def test_a_stream_that_is_starting_adds_no_delay():
    assert Depth(0.01).extra_seconds([block(math.inf), block(dry=True)]) == 0


def test_the_delay_is_given_back_in_a_pause_after_ten_calm_minutes():
    depth, pause = Depth(0.01), [block(audio=PAUSE)]
    depth.extra_seconds([block(0.015, dry=True), *calm(500), block(0.015), *calm(500)])
    assert depth.extra_seconds(pause) == 0.02
    assert depth.extra_seconds(calm(101)) == 0.02
    assert depth.extra_seconds(pause) == 0


@given(st.lists(st.tuples(st.floats(-0.01, 0.3), st.booleans(), st.integers(0, 80))))
def test_the_extra_delay_is_bounded(events):
    depth = Depth(0.01)
    for stall, dry, blocks in events:
        assert 0 <= depth.extra_seconds([block(stall, dry), *[block()] * blocks]) <= 0.06

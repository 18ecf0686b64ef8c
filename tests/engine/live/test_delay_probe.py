import numpy as np
import pytest

from dfm_stream.live.delay_probe import has_gap


@pytest.mark.parametrize("start", [0, 400, 952])
def test_a_millisecond_of_silence_is_a_gap_and_stray_zeros_are_not(start):
    samples = np.random.default_rng(0).standard_normal(1000, np.float32) * 1e-12
    samples[::7] = 0
    assert not has_gap(samples)
    samples[start : start + 48] = 0
    assert has_gap(samples)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream.schedule import adaptive_sizes, decaying_weights, plan_calls, uniform_sizes


def sizes_for(*difficulties, block=1, max_steps=5):
    return adaptive_sizes(np.array(difficulties, np.float32), block, max_steps, 0.3)


def test_the_papers_example():
    assert decaying_weights(5, 0.3).cumsum() == pytest.approx([0.3336, 0.5808, 0.7639, 0.8995, 1], abs=5e-5)
    assert sizes_for(0.61)[0] == pytest.approx([0.3900, 0.3504, 0.2596, 0, 0], abs=5e-5)


def test_each_threshold_adds_a_step():
    sizes = sizes_for(0, 0.333, 0.334, 0.58, 0.581, 0.763, 0.764, 0.899, 0.9, 1)
    assert np.count_nonzero(sizes, axis=1).tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


def test_a_block_shares_its_mean_difficulty():
    np.testing.assert_allclose(sizes_for(0.42, 0.8, 0, 0.1, block=2), sizes_for(0.61, 0.61, 0, 0), atol=1e-6)


@given(st.floats(0, 2), st.integers(1, 32))
def test_steps_cover_the_whole_path_and_the_first_never_vanishes(difficulty, max_steps):
    sizes = sizes_for(difficulty, max_steps=max_steps)[0]
    assert sizes.sum() == pytest.approx(1)
    assert sizes[0] > 0.049


@given(st.floats(0, 1))
def test_fractions_are_euler_steps_along_the_data_prediction_velocity(difficulty):
    sizes = sizes_for(difficulty)
    euler = by_fractions = 2.0
    zeta = 0.0
    for size, fraction in zip(sizes[0][sizes[0] > 0], plan_calls(sizes, 1)[1][0], strict=False):
        euler += size * (np.sin(euler) - euler) / (1 - zeta)
        zeta += size
        by_fractions += fraction * (np.sin(by_fractions) - by_fractions)
    assert by_fractions == pytest.approx(euler, abs=1e-5)


def test_uniform_steps():
    zetas, fractions = plan_calls(uniform_sizes(1, 4), 1)
    assert zetas[0] == pytest.approx([0, 0.25, 0.5, 0.75])
    assert fractions[0] == pytest.approx([1 / 4, 1 / 3, 1 / 2, 1])

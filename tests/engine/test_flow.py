import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream.flow import CALLS_PER_STEP, integrate
from dfm_stream.schedule import adaptive_sizes, plan_calls, uniform_sizes


def solve(estimate, x, sizes, solver):
    zetas, fractions = (rows[0].astype(float) for rows in plan_calls(sizes, CALLS_PER_STEP[solver]))
    return integrate(lambda call, x: estimate(x, zetas[call]), x, fractions, CALLS_PER_STEP[solver])


def two_points(x, zeta):
    """E[x1 | x], for data at -2 and 2 and a standard Gaussian start."""
    return 2 * math.tanh(2 * zeta * x / (1 - zeta) ** 2)


@pytest.mark.parametrize(("steps", "expected"), [(1, 0), (2, 1.52), (4, 2)])
def test_euler_on_the_two_point_example(steps, expected):
    assert solve(two_points, 0.5, uniform_sizes(1, steps), "euler") == pytest.approx(expected, abs=0.005)


def test_one_midpoint_step_on_the_two_point_example():
    # The midpoint is at 0.25, where v = (2 tanh(1) - 0.25) / 0.5.
    assert solve(two_points, 0.5, uniform_sizes(1, 1), "midpoint") == pytest.approx(4 * math.tanh(1))


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("midpoint", 2)])
def test_the_error_falls_with_the_solvers_order(solver, order):
    def growth(x, zeta):
        return x + (1 - zeta) * x

    coarse, fine = (abs(solve(growth, 1.0, uniform_sizes(1, steps), solver) - math.e) for steps in (16, 32))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.1)


@given(st.floats(0, 1), st.sampled_from(sorted(CALLS_PER_STEP)))
def test_any_schedule_follows_a_straight_path_to_its_end(difficulty, solver):
    sizes = adaptive_sizes(np.array([difficulty], np.float32), 1, 5, 0.3)
    assert solve(lambda x, zeta: 3.0, -1.0, sizes, solver) == pytest.approx(3, abs=1e-5)

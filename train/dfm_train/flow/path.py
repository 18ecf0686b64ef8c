"""The paper's probability path from the noisy frames x0 (ζ = 0) to the clean frames x1 (ζ = 1)."""

from torch import Tensor


def point_on_path(x0: Tensor, x1: Tensor, zeta: Tensor, sigma: float, noise: Tensor) -> Tensor:
    """x_ζ = (1 - ζ) x0 + ζ x1 + (1 - ζ) σ ε, the paper's eq. 11."""
    return (1 - zeta) * (x0 + sigma * noise) + zeta * x1

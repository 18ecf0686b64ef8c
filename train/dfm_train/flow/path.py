"""The straight path from a flow's start (ζ = 0) to the clean frames x1 (ζ = 1)."""

from torch import Tensor

from dfm_stream.flow import Flow


def point_on_path(flow: Flow, x0: Tensor, x1: Tensor, noise: Tensor | float, zeta: Tensor | float) -> Tensor:
    """x_ζ = (1 - ζ) x0 + ζ x1 + (1 - (1 - σ_min) ζ) σ ε, where `noise` is σ ε.

    With σ_min = 0 it is the DFM paper's eq. 11. Starting from zero drops x0, which leaves plain flow matching's path.
    """
    return (1 - zeta) * flow.start(x0, noise) + zeta * (x1 + flow.sigma_min * noise)

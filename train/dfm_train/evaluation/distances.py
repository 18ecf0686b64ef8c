"""Distances between two sets of points, each of shape (points, features)."""

import torch
from torch import Tensor

PROJECTIONS, QUANTILES, NEIGHBOURS = 512, 256, 5


def sliced_wasserstein(points: Tensor, reference: Tensor) -> float:
    """The Wasserstein-2 distance along random directions, as a root mean square."""
    directions = torch.randn(points.shape[1], PROJECTIONS, generator=torch.Generator().manual_seed(0))
    directions /= directions.norm(dim=0)
    levels = (torch.arange(QUANTILES) + 0.5) / QUANTILES
    ours, theirs = ((x @ directions).sort(0).values[(levels * len(x)).long()] for x in (points, reference))
    return float((ours - theirs).square().mean().sqrt())


def neighbour_distance(points: Tensor, reference: Tensor) -> float:
    """The mean distance from a point to its nearest few in `reference`."""
    return float(torch.cdist(points, reference).topk(NEIGHBOURS, largest=False).values.mean())


def maximum_mean_discrepancy(points: Tensor, reference: Tensor) -> float:
    """With a Gaussian kernel as wide as the median distance within `reference`."""
    width = torch.pdist(reference).median()

    def likeness(a: Tensor, b: Tensor) -> Tensor:
        return (-0.5 * (torch.cdist(a, b) / width).square()).exp().mean()

    squared = likeness(points, points) + likeness(reference, reference) - 2 * likeness(points, reference)
    return float(squared.clamp(min=0).sqrt())

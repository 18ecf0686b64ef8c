"""Puts a trained encoder and decoder into larger ones that give the same estimate, for training to go on from."""

import torch
from torch import Tensor, nn

from dfm_train.config import NetworkConfig
from dfm_train.networks.layers import filter_bank
from dfm_train.networks.model import DfmModel

GROWING_KEYS = {"patch_width", "patch_convs", "filter_frames", "bands", "encoder_blocks"}


def can_grow(small: NetworkConfig, large: NetworkConfig) -> bool:
    return small.encoder == "bands" and all(getattr(small, key) <= getattr(large, key) for key in GROWING_KEYS)


@torch.no_grad()
def grow(trained: DfmModel, small: NetworkConfig, model: DfmModel, large: NetworkConfig) -> None:
    """New channels and layers start with no effect, and a new band as a copy of the nearest old one."""
    patches = trained.get_parameter("encoder.patch_position").shape[0]
    centres = _centres(large.bands, patches)
    parents = _nearest_bands(_centres(small.bands, patches), centres)
    for part in ("encoder", "decoder"):
        learned = dict(getattr(trained, part).named_parameters())
        for name, parameter in getattr(model, part).named_parameters():
            if name in learned:
                _inherit(name, _split_bands(name, learned[name], parents, centres), parameter, large.bins_per_patch)
            elif name.startswith("more_convs"):
                parameter[: small.patch_width] = 0
    model.adopt(model)


def _centres(bands: int, patches: int) -> Tensor:
    return nn.functional.normalize(filter_bank(bands, patches), p=1) @ torch.arange(patches).float()


def _nearest_bands(old: Tensor, new: Tensor) -> Tensor:
    """For each new band, the old one that it copies. Every old band is copied."""
    spare = (new[:, None] - old).abs().argmin(1).tolist()
    for band in range(len(old)):
        spare.remove(min(spare, key=lambda parent: abs(parent - band)))
    return torch.tensor(sorted([*range(len(old)), *spare]))


def _split_bands(name: str, value: Tensor, parents: Tensor, centres: Tensor) -> Tensor:
    """What feeds a band is copied, and what it feeds is shared among its copies."""
    copies = parents.bincount()
    if name in ("pool.matrix", "band_position"):
        return value[parents]
    if name == "unpool.matrix":
        # Each patch goes to the nearest copy, or the copies would go on learning alike.
        distances = (torch.arange(len(value))[:, None] - centres).abs()
        among_copies = distances[:, None].masked_fill(parents[:, None] != parents, torch.inf)
        return value[:, parents] * (among_copies.argmin(2) == torch.arange(len(parents)))
    if name.endswith("across.matrix"):
        return value[parents][:, parents] / copies[parents]
    if name.startswith("blocks.1.spread"):
        return torch.unflatten(value, 0, (len(copies), -1))[parents].flatten(0, 1)
    if name == "blocks.1.time.lstm.weight_ih_l0":
        return (torch.unflatten(value, 1, (len(copies), -1))[:, parents] / copies[parents, None]).flatten(1)
    return value


def _inherit(name: str, value: Tensor, parameter: Tensor, bins_per_patch: int) -> None:
    """Old outputs hear nothing of new inputs. New outputs keep their random start."""
    if name == "embed.weight":
        leading, below = value.split([value.shape[1] - 2 * bins_per_patch, 2 * bins_per_patch], 1)
        value = torch.cat([nn.functional.pad(leading, (0, parameter.shape[1] - value.shape[1])), below], 1)
    elif name.endswith("taps.weight"):
        value, parameter = (part.unflatten(1, (3, -1)) for part in (value, parameter))
    elif name.startswith("narrow"):
        value, parameter = (part.unflatten(0, (2, -1)).transpose(0, 1) for part in (value, parameter))
    parameter[: len(value)] = 0
    parameter[tuple(map(slice, value.shape))] = value

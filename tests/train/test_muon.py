import pytest
import torch

from dfm_train.muon import Muon


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (32, 32)])
def test_updates_match_pytorchs_to_bfloat16_precision(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.01
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()

"""The GPU's training LSTM against PyTorch's own."""

import pytest
import torch

from dfm_train.networks.layers import TimeLstm


@pytest.mark.gpu
@pytest.mark.parametrize(("bands", "streams", "width"), [(3, 20, 64), (1, 5, 128), (2, 16, 32)])
def test_outputs_state_and_gradients_match(bands, streams, width):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    from dfm_train.networks.fused_lstm import FusedTimeLstm

    torch.manual_seed(0)
    plain = TimeLstm(24, width, bands).cuda()
    x = torch.randn(bands, 50, streams, 24, device="cuda", requires_grad=True)
    state = tuple(torch.randn_like(part) for part in plain.initial_state(streams))
    direction = torch.randn(bands, 50, streams, width, device="cuda")

    def results(layer, *, halved):
        with torch.autocast("cuda", torch.bfloat16, enabled=halved):
            output, new_state = layer(x, state)
        return output, *new_state, *torch.autograd.grad((output * direction).sum(), [x, *plain.parameters()])

    for found, wanted in zip(results(FusedTimeLstm(plain), halved=True), results(plain, halved=False), strict=True):
        assert (found - wanted).norm() < 0.02 * wanted.norm()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream.stft import OverlapAdd, Stft


@given(st.sampled_from([80, 110, 220, 441, 480]), st.integers(2, 4), st.lists(st.integers(0, 9), min_size=1))
def test_stft_then_overlap_add_is_a_pure_delay(hop, overlap, chunk_hops):
    chunks = [np.random.default_rng(i).standard_normal(hops * hop, np.float32) for i, hops in enumerate(chunk_hops)]
    stft, overlap_add = Stft(hop, overlap), OverlapAdd(hop, overlap)
    result = np.concatenate([overlap_add(stft(chunk)) for chunk in chunks])
    expected = np.concatenate([np.zeros((overlap - 1) * hop), *chunks])[: len(result)]
    assert len(result) == sum(chunk_hops) * hop
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 96000])
def test_a_tone_has_the_same_bin_and_size_at_every_rate(rate):
    tone = np.sin(2 * np.pi * 1000 * np.arange(rate // 10) / rate).astype(np.float32)
    spectrum = np.abs(Stft(rate // 100, 2)(tone)[-1])
    assert spectrum.argmax() == 20
    assert spectrum.max() == pytest.approx(1 / np.pi, rel=1e-3)

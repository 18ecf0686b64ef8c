import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream import Enhancer, StreamPool
from dfm_stream.backends.bundle import Bundle
from dfm_stream.backends.onnx_cpu import OnnxCpu
from support.signals import in_chunks, noisy_speech


class SeparateMemory:
    """The graphs run on other memory than the engine's, so a copy that the engine forgets changes the audio."""

    def __init__(self, count):
        self.host, self._values = np.zeros((2, count), np.float32)
        self.address = self._values.ctypes.data

    def upload(self, count):
        self._values[:count] = self.host[:count]

    def download(self):
        self.host[...] = self._values


@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=4).map(tuple), min_size=1, max_size=6), st.data())
def test_tensors_are_aligned_and_apart_and_an_upload_covers_just_the_first_few(shapes, data):
    bundle, counts = Bundle(OnnxCpu(), shapes), []
    for value, tensor in enumerate(bundle.tensors, 1):
        tensor.host[...] = value
        assert tensor.address == tensor.host.ctypes.data
        assert (tensor.address - bundle.memory.address) % 256 == 0
    few = data.draw(st.integers(1, len(shapes)))
    bundle.memory.upload = counts.append
    bundle.upload(few)
    bundle.upload()
    for count, sent in zip(counts, (shapes[:few], shapes), strict=True):
        assert np.bincount(bundle.memory.host[:count].astype(int))[1:].tolist() == [np.prod(shape) for shape in sent]


@pytest.mark.parametrize("model", ["default", "telephone"])
def test_the_engine_makes_every_copy_that_separate_memory_needs(monkeypatch, model):
    noisy = noisy_speech(seconds=0.6)[0]

    def run():
        enhancer, pool = Enhancer(16000, model=model, steps=2), StreamPool(16000, 4, model=model, steps=2)
        results = [in_chunks(enhancer, noisy, [160, 6000]) for _ in range(2)]
        for keys in ("abcd", "abcd", "bcd", "a"):
            results += pool.process(dict.fromkeys(keys, noisy[:480])).values()
        return np.concatenate([*results, pool.flush("b"), pool.process({"e": noisy[:480]})["e"]])

    expected = run()
    monkeypatch.setattr(OnnxCpu, "allocate", lambda _, count: SeparateMemory(count))
    np.testing.assert_allclose(run(), expected, atol=1e-6)

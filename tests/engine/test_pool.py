from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfm_stream import DfmError, Enhancer, StreamPool, enhance
from dfm_stream.backends.onnx_cpu import HostMemory
from support.signals import noisy_speech

RATE, HOP = 16000, 160
NOISY = noisy_speech(snr_db=0)[0]


def converse(pool, signals, rng):
    """Streams join when there is room, send 0 to 3 blocks or stall, and leave when they end."""
    left, pieces = dict(signals), defaultdict(list)
    while left:
        newcomers = [key for key in left if key not in pool][: pool.max_streams - len(pool)]
        keys = [key for key in left if (key in pool or key in newcomers) and rng.random() < 0.8]
        chunks = {key: left[key][: rng.integers(4) * HOP] for key in keys}
        for key, clean in pool.process(chunks).items():
            pieces[key].append(clean)
            left[key] = left[key][len(clean) :]
            if not len(left[key]):
                del left[key]
                pieces[key].append(pool.flush(key))
    assert len(pool) == 0
    return {key: np.concatenate(parts)[pool.latency_samples :] for key, parts in pieces.items()}


def excerpts(rng, count, most_hops):
    starts, hops = rng.integers(len(NOISY) // 2, size=count), rng.integers(1, most_hops, count)
    return {start: NOISY[start:][: length * HOP].copy() for start, length in zip(starts, hops, strict=True)}


@settings(max_examples=6)
@given(st.integers(0, 2**32), st.sampled_from([1, 5, 45]), st.sampled_from([1, 3, "auto"]))
def test_streams_that_join_stall_and_leave_get_the_samples_they_would_get_alone(eager_model, seed, max_streams, steps):
    rng = np.random.default_rng(seed)
    signals = excerpts(rng, max_streams + 6, 20)
    results = converse(StreamPool(RATE, max_streams, steps=steps, model=eager_model), signals, rng)
    alone = Enhancer(RATE, steps=steps, model=eager_model)
    for key, noisy in signals.items():
        np.testing.assert_allclose(results[key], alone.process_whole(noisy), atol=1e-4)


def test_each_stream_has_its_own_steps_and_speech_probability(eager_model):
    signals = {"hard": NOISY, "silent": np.zeros_like(NOISY), "loud": NOISY[::-1] * 1000}
    pool, steps = StreamPool(RATE, 3, model=eager_model), defaultdict(set)
    alone = {key: Enhancer(RATE, whole_blocks=True, model=eager_model) for key in signals}
    for start in range(0, 2 * RATE, HOP):
        chunks = {key: signal[start : start + HOP] for key, signal in signals.items()}
        for key, clean in pool.process(chunks).items():
            np.testing.assert_allclose(clean, alone[key].process(chunks[key]), atol=1e-3 * np.abs(signals[key]).max())
            assert pool.steps_used(key) == alone[key].steps_used
            assert pool.speech_probability(key) == pytest.approx(alone[key].speech_probability, abs=1e-3)
            steps[key].add(pool.steps_used(key))
    assert steps["silent"] == {0}
    assert len(steps["hard"]) > 1


def test_state_is_not_copied_while_the_same_streams_go_on_in_any_order(monkeypatch):
    pool, keys = StreamPool(RATE, 12, steps=2), np.arange(12)
    pool.process(dict.fromkeys(keys, NOISY[:HOP]))
    copies = []
    for name in ("upload", "download"):
        monkeypatch.setattr(HostMemory, name, lambda *_, name=name: copies.append(name))

    def copies_for(keys):
        copies.clear()
        pool.process(dict.fromkeys(keys, NOISY[:HOP]))
        return list(copies)

    # One copy each way, for each of two steps of three batches.
    assert copies_for(keys[::-1]) == ["upload", "download"] * 2 * 3
    assert len(copies_for(keys[1:])) > 2 * 2 * 3


def test_types_and_shapes_are_kept_and_a_broken_stream_harms_no_other():
    noisy = NOISY[: 20 * HOP]
    signals = {"pcm": (noisy * 32767).astype(np.int16), "column": noisy[:, None].astype(float), "nan": noisy * np.nan}
    results = converse(StreamPool(RATE, 3, max_attenuation_db=12), signals, np.random.default_rng(0))
    for key, signal in signals.items():
        expected = enhance(signal, RATE, max_attenuation_db=12)
        np.testing.assert_allclose(results[key], expected, atol=1 if key == "pcm" else 1e-4, strict=True)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({"b": NOISY[:100]}, "'b'.*multiples of 160"),
        ({"b": np.zeros((HOP, 2))}, "'b' has 2 channels"),
        ({"b": bytes(320)}, "'b'.*frombuffer"),
        ({"b": NOISY[:HOP], "c": NOISY[:HOP]}, "holds 2 streams"),
    ],
)
def test_a_refused_call_changes_no_stream(others, message):
    pool, first, second = StreamPool(RATE, 2), *np.split(NOISY[: 10 * HOP], 2)
    start = pool.process({"a": first})["a"]
    with pytest.raises(DfmError, match=message):
        pool.process({"a": second, **others})
    assert len(pool) == 1
    result = np.concatenate([start, pool.process({"a": second})["a"], pool.flush("a")])[HOP:]
    np.testing.assert_allclose(result, enhance(NOISY[: 10 * HOP], RATE), atol=1e-4)


def test_other_misuse_is_named():
    for size in (0, 1.5, 10**6):
        with pytest.raises(DfmError, match="max_streams"):
            StreamPool(RATE, size)
    with pytest.raises(DfmError, match="no stream 'a'"):
        StreamPool(RATE, 1).flush("a")
    with pytest.raises(DfmError, match="must be a dict"):
        StreamPool(RATE, 1).process([NOISY])

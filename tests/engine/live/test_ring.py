"""The ring and the callbacks. ctypes releases the GIL around the callbacks, so the threads truly overlap."""

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfm_stream.live.ring import Ring, callback_address

POINTER, SIZE = ctypes.c_void_p, ctypes.c_ulong
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, POINTER, POINTER, SIZE, POINTER, SIZE, POINTER)
capture_callback, playback_callback = (CALLBACK(callback_address(kind)) for kind in ("input", "output"))


def capture(ring, frames, flags=0):
    assert capture_callback(frames.ctypes.data, None, len(frames), None, flags, ring.address) == 0


def play(ring, count):
    frames = np.full((count, ring.channels), np.nan, np.float32)
    assert playback_callback(None, frames.ctypes.data, count, None, 0, ring.address) == 0
    return frames


def numbered(count, channels=2):
    return np.arange(1, count * channels + 1, dtype=np.float32).reshape(-1, channels)


@given(st.integers(0, 40), st.integers(0, 1), st.integers(1, 50), st.integers(0, 63))
def test_waiting_for_sound_counts_the_zeros_before_it_on_any_channel(zeros, channel, most, start):
    ring, frames = Ring(64, 2), np.zeros((zeros + 1, 2), np.float32)
    ring.read(ring.write(numbered(start)))
    frames[-1, channel] = 1e-30
    capture(ring, frames)
    assert ring.wait_for_sound(most) == min(zeros, most)
    assert ring.fill == len(frames)


def test_nothing_is_lost_or_reordered_between_two_threads():
    ring, sent = Ring(40009, 2), numbered(8_000_000)

    def produce():
        rng, start = np.random.default_rng(0), 0
        while start < len(sent):
            chunk = sent[start : start + min(rng.integers(1, 20000), 40009 - ring.fill)]
            capture(ring, chunk)
            start += len(chunk)

    rng, received, count = np.random.default_rng(1), [], 0
    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    while count < len(sent):
        available = ring.wait(1)
        received.append(play(ring, min(int(rng.integers(1, 20000)), available)))
        count += len(received[-1])
    producer.join()
    np.testing.assert_array_equal(np.concatenate(received), sent)
    assert ring.shortfalls == 0


@given(st.integers(1, 40), st.lists(st.integers(-50, 50), max_size=40))
def test_it_behaves_like_a_bounded_queue(capacity, moves):
    ring, queue, fresh = Ring(capacity, 2), [], numbered(2000).tolist()
    for move in moves:
        if move > 0:
            fitted = ring.write(np.array(fresh[:move], np.float32))
            assert fitted == min(move, capacity - len(queue))
            queue, fresh = queue + fresh[:fitted], fresh[move:]
        else:
            assert ring.read(-move).tolist() == queue[:-move]
            queue = queue[-move:]
        assert ring.fill == len(queue)


def test_a_starved_callback_plays_silence_and_counts_it():
    ring = Ring(8, 1)
    assert ring.seconds_since_played < 0
    ring.write(numbered(2, 1))
    assert play(ring, 4).ravel().tolist() == [1, 2, 0, 0]
    assert ring.shortfalls == 1
    assert ring.seconds_since_played >= 0


def test_a_full_ring_keeps_the_older_audio_and_counts_it():
    ring = Ring(3, 1)
    capture(ring, numbered(5, 1), flags=2)
    assert (ring.read(5).ravel().tolist(), ring.shortfalls, ring.device_glitches) == ([1, 2, 3], 1, 1)


def test_closing_wakes_the_waiter():
    ring = Ring(8, 1)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(ring.wait, 4)
        ring.close()
        assert waiter.result(10) == 0


def test_playback_waits_for_a_late_block_but_not_for_a_stream_that_has_stopped():
    ring = Ring(8, 1)
    ring.set_patience(30)
    with ThreadPoolExecutor(1) as device:
        assert not device.submit(play, ring, 4).result(10).any()
        ring.write(numbered(6, 1))
        play(ring, 4)
        late = device.submit(play, ring, 4)
        time.sleep(0.05)
        ring.write(numbered(2, 1))
        assert late.result()[:, 0].tolist() == [5, 6, 1, 2]
    assert ring.shortfalls == 1

import subprocess

import numpy as np
import pytest

from dfm_stream import enhance
from support.commands import command
from support.signals import noisy_speech

NOISY = noisy_speech(seconds=2)[0]


def pipe(*arguments):
    line = command("dfm-enhance", "-", "-o", "-", "--rate", 16000, *arguments)
    return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize(
    ("name", "audio", "tolerance"),
    [("f32le", NOISY[:, None], 1e-5), ("s16le", (np.stack([NOISY, NOISY[::-1]], 1) * 32768).astype(np.int16), 1)],
)
def test_only_the_aligned_audio_comes_out(name, audio, tolerance):
    output, errors = pipe("--format", name, "--channels", audio.shape[1]).communicate(audio.tobytes(), 120)
    result = np.frombuffer(output, audio.dtype).reshape(audio.shape)
    np.testing.assert_allclose(result, enhance(audio, 16000), atol=tolerance)
    assert errors == b""


def test_audio_comes_out_before_the_input_ends_and_a_split_sample_is_reported():
    process = pipe("--format", "f32le")
    process.stdin.write(NOISY[:800].tobytes() + b"\0")
    process.stdin.flush()
    assert len(process.stdout.read(4 * 480)) == 4 * 480
    rest, errors = process.communicate(timeout=60)
    assert len(rest) == 4 * 320
    assert b"1 bytes into a sample" in errors


def test_a_wav_header_is_refused():
    process = pipe("--format", "s16le")
    output, errors = process.communicate(b"RIFF" + bytes(4000), 60)
    assert (process.returncode, output, b"raw" in errors) == (1, b"", True)

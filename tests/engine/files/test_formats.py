"""What goes in comes out in kind. Inputs are made, and outputs judged, by the ffmpeg program."""

import json
import subprocess

import numpy as np
import pytest
import soundfile

from dfm_stream import enhance
from dfm_stream.cli.enhance import main
from dfm_train.evaluation.measures import si_sdr
from support.commands import ffmpeg, needs_ffmpeg
from support.signals import lag, noisy_speech

pytestmark = needs_ffmpeg
NOISY = noisy_speech(48000, 3.0021)[0]
PICTURE = ["-f", "lavfi", "-i", "testsrc=d=3:s=64x48:r=10"]


@pytest.fixture
def master(tmp_path):
    soundfile.write(tmp_path / "master.wav", NOISY, 48000, "FLOAT")
    return tmp_path / "master.wav"


def probe(path):
    command = ["ffprobe", "-v", "error", "-show_streams", "-show_format", "-show_chapters", "-of", "json", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def sound(path, track=0):
    """On the file's own timeline."""
    steady = ["-af", "aresample=48000:async=1:min_hard_comp=0.02:first_pts=0"] if "video" in path.stem else []
    samples = ffmpeg("-copyts", "-i", path, "-map", f"0:a:{track}", *steady, "-ac", 1, "-ar", 48000, "-f", "f32le", "-")
    return np.frombuffer(samples, np.float32)


def enhanced(source, suffix=None):
    target = source.with_name(f"out {source.stem}{suffix or source.suffix}")
    assert main([str(source), "-o", str(target)]) == 0
    return target


def assert_enhanced_in_place(source, target, track=0, slack=0):
    before, after = sound(source, track), sound(target, track)
    assert abs(len(after) - len(before)) <= slack
    assert abs(lag(before, after)) <= min(slack, 48)
    length = min(len(before), len(after)) - 100
    expected = enhance(before, 48000)[:length]
    assert si_sdr(expected, np.roll(after, -lag(before, after))[:length]) > si_sdr(expected, before[:length]) + 6


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.wav", "-c:a pcm_u8"),
        ("Über uns.WAV", "-c:a pcm_s16le -ar 44100"),
        ("a.wav", "-c:a pcm_s24le -ac 2"),
        ("a.wav", "-c:a pcm_s32le -ac 6"),
        ("a.wav", "-c:a pcm_f32le -ar 96000"),
        ("a.wav", "-c:a pcm_f64le"),
        ("a.wav", "-c:a pcm_mulaw -ar 8000"),
        ("a.aiff", "-c:a pcm_s24be"),
        ("a.flac", "-sample_fmt s16 -ar 22050"),
        ("a.flac", "-sample_fmt s32 -ac 2"),
        ("a.mp3", "-ar 44100 -ac 2"),
        ("a.mp3", "-ar 16000"),
        ("a.ogg", "-c:a libvorbis -ar 32000"),
        ("a.ogg", "-c:a libopus"),
        ("a.opus", "-ac 2"),
        ("a.m4a", "-c:a aac"),
        ("a.m4a", "-c:a alac -sample_fmt s16p"),
    ],
)
def test_the_output_keeps_format_length_timing_and_tags(master, name, settings, capsys):
    source = master.with_name(name)
    ffmpeg("-i", master, *settings.split(), "-metadata", "title=Café $1", source)
    target = enhanced(source)
    before, after = probe(source), probe(target)
    for key in ("codec_name", "sample_rate", "channels", "bits_per_sample", "bits_per_raw_sample"):
        assert after["streams"][0].get(key) == before["streams"][0].get(key), key
    assert "Café $1" in {**after["format"].get("tags", {}), **after["streams"][0].get("tags", {})}.values()
    assert_enhanced_in_place(source, target)
    assert capsys.readouterr().err == ""


def test_lossless_output_is_the_apis_result(master):
    np.testing.assert_allclose(soundfile.read(enhanced(master))[0], enhance(NOISY, 48000), atol=1e-5)


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aiff"])
def test_the_outputs_ending_picks_its_format(master, suffix):
    assert_enhanced_in_place(master, enhanced(master, suffix), slack=1024 * (suffix == ".m4a"))


def test_opus_keeps_its_recorded_rate(master):
    ffmpeg("-i", master, "-ar", 16000, source := master.with_suffix(".opus"))
    assert soundfile.info(enhanced(source)).samplerate == 16000


def test_a_streamed_wav_of_unknown_length(master, capsys):
    source = master.with_name("streamed.wav")
    source.write_bytes(ffmpeg("-i", master, "-f", "wav", "-"))
    assert_enhanced_in_place(source, enhanced(source))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_a_videos_picture_is_untouched_and_all_its_sound_stays_in_step(master, suffix, capsys):
    source = master.with_name(f"video{suffix}")
    ffmpeg(*PICTURE, "-i", master, "-itsoffset", 0.3, "-i", master, "-map", 0, "-map", 1, "-map", 2, source)
    target = enhanced(source)
    packets = (
        ffmpeg("-copyts", "-i", path, "-map", "0:v", "-c", "copy", "-f", "md5", "-") for path in (source, target)
    )
    assert len(set(packets)) == 1
    assert probe(target)["streams"][0]["start_time"] == probe(source)["streams"][0]["start_time"]
    for track in range(2):
        assert_enhanced_in_place(source, target, track, slack=1024)
    assert capsys.readouterr().err == ""


def test_a_gap_in_the_sound_is_kept(master):
    source = master.with_name("video.mkv")
    ffmpeg(*PICTURE, "-i", master, "-af", "aselect='not(between(t,1,1.5))'", "-c:a", "pcm_s16le", source)
    assert_enhanced_in_place(source, enhanced(source), slack=100)


def test_rotation_subtitles_and_chapters_are_kept(master, tmp_path, capsys):
    (tmp_path / "words.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    (tmp_path / "parts.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=20\ntitle=One\n")
    flat, source = tmp_path / "flat.mp4", tmp_path / "video.mp4"
    ffmpeg(*PICTURE, "-i", master, "-i", tmp_path / "words.srt", "-i", tmp_path / "parts.txt", "-c:s", "mov_text", flat)
    ffmpeg("-i", flat, "-map", 0, "-dn", "-c", "copy", "-metadata:s:v", "rotate=90", source)
    target = enhanced(source)
    assert probe(target)["streams"][0]["side_data_list"] == probe(source)["streams"][0]["side_data_list"]
    assert [chapter["tags"]["title"] for chapter in probe(target)["chapters"]] == ["One"]
    assert b"Hello" in ffmpeg("-i", target, "-f", "srt", "-")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".mp3", ".flac", ".m4a"])
def test_cover_art_is_kept(master, suffix):
    ffmpeg(*PICTURE, "-frames:v", 1, cover := master.with_suffix(".png"))
    source = master.with_suffix(suffix)
    ffmpeg("-i", master, "-i", cover, "-map", 0, "-map", 1, "-c:v", "copy", "-disposition:v", "attached_pic", source)
    target = enhanced(source)
    assert ffmpeg("-i", target, "-map", "0:v", "-c", "copy", "-f", "image2pipe", "-") == cover.read_bytes()
    assert_enhanced_in_place(source, target)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".mka"])
def test_a_truncated_recording_is_enhanced_as_far_as_it_goes(master, suffix, capsys):
    ffmpeg("-i", master, source := master.with_name(f"cut{suffix}"))
    source.write_bytes(content := source.read_bytes()[: source.stat().st_size * 2 // 3])
    assert 1.5 < len(sound(enhanced(source))) / 48000 < 2.3
    assert "truncated" in capsys.readouterr().err
    assert main([str(source), "-o", str(source), "--overwrite"]) == 1
    assert source.read_bytes() == content

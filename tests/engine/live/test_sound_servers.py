"""`dfm-stream` against real sound servers. A busy machine glitches, so these check routing and content only."""

import json
import signal
import time

import numpy as np
import soundfile

from dfm_stream import enhance
from dfm_train.evaluation.measures import si_sdr
from support.commands import run
from support.examples import ROOT, blocks
from support.live_speech import NOISY, assert_cleaned
from support.sound_server import RATE, wait_for


def test_the_virtual_microphone_carries_cleaner_speech_and_the_speakers_nothing(server):
    with server.dfm_stream() as process:
        virtual, speakers = server.speak_and_listen(NOISY, "dfm_stream", "speakers.monitor")
        assert "Description: DFM Stream\n" in server.pactl("list", "sources")
    assert_cleaned(virtual)
    assert not speakers.any()
    assert process.returncode == 0
    assert not [name for name in server.sources() if "dfm" in name]


def test_a_named_output_is_played_to_and_recorded(server, tmp_path):
    with server.dfm_stream("--input", "mic", "--output", "speak", "--record", tmp_path) as process:
        assert "dfm_stream" not in server.sources()
        (speakers,) = server.speak_and_listen(np.stack([NOISY, -NOISY], axis=1), "speakers.monitor")
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
    assert_cleaned(speakers)
    raw, clean = (soundfile.read(next(tmp_path.glob(f"*-{kind}.flac")))[0] for kind in ("raw", "clean"))
    assert_cleaned(clean)
    assert si_sdr(enhance(raw, RATE)[: len(clean)], clean) > 25


def test_devices_are_listed_and_wrong_ones_refused(server):
    listing = run("dfm-stream", "--list-devices", env=server.environment).stdout
    assert "mic" in listing
    assert "speakers" in listing
    for arguments, message in (
        (["--input", "headset"], "mouth.monitor"),
        (["--input", "monitor"], "more than one"),
        (["--input", "speakers.monitor", "--output", "speakers"], "feed back"),
    ):
        result = run("dfm-stream", *arguments, env=server.environment)
        assert (result.returncode, message in result.stderr) == (1, True)
    assert "dfm_stream" not in server.sources()


def test_a_second_instance_is_refused_and_a_crashed_one_cleared(server):
    with server.dfm_stream() as process:
        assert "already running" in run("dfm-stream", env=server.environment).stderr
        process.kill()
    assert "dfm_stream" in server.sources()
    with server.dfm_stream("--virtual-mic"):
        assert sorted(name for name in server.sources() if "dfm" in name) == ["dfm_stream", "dfm_stream_feed.monitor"]


def test_no_feedback_when_the_virtual_microphone_is_the_default_and_the_real_one_goes(server):
    with server.dfm_stream():
        server.pactl("set-default-source", "dfm_stream")
        time.sleep(1)
        wait_for(server.connected, "the connection")
        assert_cleaned(*server.speak_and_listen(NOISY, "dfm_stream"))

        server.unplug()
        wait_for(lambda: "is gone" in server.log(), "the loss to be noticed")
        assert not np.concatenate(server.speak_and_listen(NOISY[:RATE], "dfm_stream", "speakers.monitor")).any()

        server.plug_in()
        wait_for(server.connected, "the reconnection")
        virtual, speakers = server.speak_and_listen(NOISY, "dfm_stream", "speakers.monitor")
    assert_cleaned(virtual)
    assert not speakers.any()


def test_the_voice_does_not_move_to_the_speakers_when_its_output_goes(server):
    headphones = server.add_sink("headphones")
    with server.dfm_stream("--output", "headphones"):
        server.pactl("unload-module", headphones)
        wait_for(lambda: "is gone" in server.log(), "the loss to be noticed")
        assert not server.speak_and_listen(NOISY[:RATE], "speakers.monitor")[0].any()


def test_short_stalls_bring_a_deeper_output_stream_that_replaces_the_first(server):
    def streams():
        return {line.split()[0] for line in server.pactl("list", "short", "sink-inputs").splitlines()}

    def replaced_after_a_stall():
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.04)
        process.send_signal(signal.SIGCONT)
        time.sleep(1)
        return len(now := streams()) == 1 and now != first

    with server.dfm_stream() as process:
        first = streams()
        wait_for(replaced_after_a_stall, "a new stream")
        virtual, speakers = server.speak_and_listen(NOISY, "dfm_stream", "speakers.monitor")
        assert "waiting" not in server.log()
    assert_cleaned(virtual)
    assert not speakers.any()


def test_speech_after_long_zeros_is_cleaned_and_the_recording_keeps_their_length(server, tmp_path):
    with server.dfm_stream("--record", tmp_path):
        time.sleep(5)
        (virtual,) = server.speak_and_listen(NOISY, "dfm_stream")
    assert_cleaned(virtual)
    raw, clean = (soundfile.read(next(tmp_path.glob(f"*-{kind}.flac")))[0] for kind in ("raw", "clean"))
    assert np.flatnonzero(raw)[0] > 4 * RATE
    assert si_sdr(enhance(raw, RATE)[: len(clean)], clean) > 25


def test_a_server_restart_is_survived(server):
    with server.dfm_stream():
        server.stop()
        wait_for(lambda: not server.connected(), "the loss to be noticed")
        server.start()
        wait_for(server.connected, "the reconnection")
        assert_cleaned(*server.speak_and_listen(NOISY, "dfm_stream"))


def test_the_live_benchmark_finds_a_delay_and_cleans_up(server, tmp_path):
    before = server.sources()
    run("dfm-bench", "--live", "--seconds", 4, "--block-ms", 200, "--json", tmp_path / "d", env=server.environment)
    plain, enhanced = (min(row["delays_ms"]) for row in json.loads((tmp_path / "d").read_text())["results"])
    assert plain > 0
    assert enhanced > 200
    assert server.sources() == before


def test_the_docs_examples_run(server, monkeypatch):
    monkeypatch.chdir(server.home)
    for line in "".join(blocks("shell", [ROOT / "docs" / "live.md"])).splitlines():
        if "--list-devices" not in line:
            with server.dfm_stream(*line.split()[1:]) as process:
                pass
            assert process.returncode == 0


def test_a_muted_microphone_stops_the_streams_until_it_is_unmuted(server):
    def streams_run():
        return "Corked: no" in server.pactl("list", "sink-inputs")

    with server.dfm_stream():
        wait_for(streams_run, "the streams")
        server.pactl("set-source-mute", "mic", "1")
        wait_for(lambda: "is muted" in server.log(), "the mute to be noticed")
        assert not streams_run()
        assert not server.speak_and_listen(NOISY[:RATE], "dfm_stream")[0].any()
        server.pactl("set-source-mute", "mic", "0")
        wait_for(server.connected, "the streams to start again")
        assert_cleaned(*server.speak_and_listen(NOISY, "dfm_stream"))

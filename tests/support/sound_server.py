"""A private PulseAudio or PipeWire with no hardware. What is played into `mouth` comes out of the source `mic`."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from support.commands import command

RATE = 48000
RAW = ["--raw", f"--rate={RATE}", "--format=float32le", "--latency-msec=60"]


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)


class SoundServer:
    def __init__(self, kind, home):
        self.kind, self.home, self.processes = kind, home, []
        hidden = ("DISPLAY", "PULSE_SOURCE", "PULSE_SINK", "PULSE_PROP")
        self.environment = {name: value for name, value in os.environ.items() if name not in hidden} | {
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(home),
            "XDG_CONFIG_HOME": str(home / "config"),
            "XDG_STATE_HOME": str(home / "state"),
            "PULSE_SERVER": f"unix:{home}/pulse/native",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/no-bus",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/no-bus",
            "JACK_NO_START_SERVER": "1",
        }
        files = {
            "wireplumber/bluetooth.lua.d/90-enable-all.lua": "",
            "wireplumber/main.lua.d/89-no-hardware.lua": (
                "alsa_monitor.enabled = false\nv4l2_monitor.enabled = false\nlibcamera_monitor.enabled = false\n"
                'default_access.properties["enable-flatpak-portal"] = false\n'
            ),
        }
        for name, text in files.items():
            (home / "config" / name).parent.mkdir(parents=True)
            (home / "config" / name).write_text(text)
        (home / "pulse").mkdir()

    def start(self):
        if self.kind == "pulseaudio":
            socket = f"module-native-protocol-unix socket={self.home}/pulse/native"
            self._spawn("pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--realtime=no", "-L", socket)
        else:
            self._spawn("pipewire")
            wait_for((self.home / "pipewire-0").exists, "PipeWire")
            self._spawn("wireplumber")
            self._spawn("pipewire-pulse")
        wait_for(lambda: self.pactl("info", check=False), "the server")
        self.add_sink("speakers")
        self.add_sink("mouth", channels=2)
        self.plug_in()
        wait_for(lambda: self._set_defaults(), "the defaults")

    def stop(self):
        while self.processes:
            process = self.processes.pop()
            process.terminate()
            process.wait()

    def pactl(self, *arguments, check=True):
        run = subprocess.run(["pactl", *arguments], env=self.environment, capture_output=True, text=True, check=check)
        return run.stdout.strip()

    def add_sink(self, name, channels=1):
        no_rewinds = ["norewinds=1"] if self.kind == "pulseaudio" else []
        settings = [f"sink_name={name}", f"rate={RATE}", f"channels={channels}", "format=float32le", *no_rewinds]
        return self.pactl("load-module", "module-null-sink", *settings)

    def plug_in(self):
        self._microphone = self.pactl("load-module", "module-remap-source", "master=mouth.monitor", "source_name=mic")
        wait_for(lambda: "mic" in self.sources(), "the microphone")

    def unplug(self):
        self.pactl("unload-module", self._microphone)

    def sources(self):
        return [line.split("\t")[1] for line in self.pactl("list", "short", "sources").splitlines()]

    def speak_and_listen(self, audio, *sources):
        """Play (samples,) or (samples, 2) into the microphone, and return what each source gave meanwhile."""
        stereo = np.broadcast_to(audio.reshape(len(audio), -1), (len(audio), 2))
        paths = [self.home / f"{source}.raw" for source in sources]
        recorders = []
        try:
            for source, path in zip(sources, paths, strict=True):
                with path.open("wb") as file:
                    listen = ["parec", *RAW, "--channels=1", "-d", source]
                    recorders.append(subprocess.Popen(listen, env=self.environment, stdout=file))
            wait_for(lambda: all(path.stat().st_size for path in paths), "the recorders")
            padded = np.pad(stereo, ((RATE // 4, RATE // 2), (0, 0))).tobytes()
            speak = ["pacat", *RAW, "--channels=2", "-d", "mouth"]
            subprocess.run(speak, env=self.environment, input=padded, check=True, timeout=60)
        finally:
            for recorder in recorders:
                recorder.terminate()
                recorder.wait()
        return [np.fromfile(path, np.float32) for path in paths]

    @contextmanager
    def dfm_stream(self, *arguments):
        """Yields the process once audio flows."""
        with self._log.open("w") as log:
            process = subprocess.Popen(
                command("dfm-stream", *arguments), env=self.environment, stdin=subprocess.DEVNULL, stderr=log
            )
        try:
            wait_for(lambda: self.connected() or process.poll() is not None, "dfm-stream")
            assert process.poll() is None, self.log()
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()
                print(self.log())
        assert "Traceback" not in self.log()

    def log(self):
        return self._log.read_text()

    def connected(self):
        states = [line for line in self.log().splitlines() if " -> " in line or line.startswith("waiting")]
        return bool(states) and " -> " in states[-1]

    @property
    def _log(self):
        return self.home / "dfm-stream.log"

    def _set_defaults(self):
        self.pactl("set-default-source", "mic", check=False)
        self.pactl("set-default-sink", "speakers", check=False)
        return [self.pactl(f"get-default-{kind}", check=False) for kind in ("source", "sink")] == ["mic", "speakers"]

    def _spawn(self, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(arguments, env=self.environment, **quiet))


@contextmanager
def private_server(kind):
    # Socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        server = SoundServer(kind, Path(home))
        try:
            server.start()
            yield server
        finally:
            server.stop()

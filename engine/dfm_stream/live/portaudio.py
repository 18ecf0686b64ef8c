"""PortAudio through sounddevice, with the C callbacks in place of Python ones."""

import sys
from typing import Any

from dfm_stream.errors import DfmError
from dfm_stream.live.endpoints import Endpoint, Kind, UnavailableError
from dfm_stream.live.ring import Ring, callback_address

try:
    import sounddevice as sounddevice
except OSError:
    raise DfmError("PortAudio is not installed. On Debian or Ubuntu: sudo apt install libportaudio2") from None

PREFERRED_RATE = 48000
RING_SECONDS = 2
# Half a block. Devices buffer several periods, so whole blocks would add about 15 ms.
PERIOD_SECONDS = 0.005
# A late block may use up this much of the audio that the device holds.
PATIENCE_SHARE = 0.6


def refresh() -> None:
    """PortAudio lists devices only as it starts. This closes every stream."""
    sounddevice._terminate()
    sounddevice._initialize()


def endpoints(kind: Kind) -> list[Endpoint]:
    # Windows lists each device under four interfaces, of which WASAPI has the least delay.
    apis = [api for api in sounddevice.query_hostapis() if sys.platform != "win32" or "WASAPI" in api["name"]]
    return [
        Endpoint(index, device["name"], "", index == api[f"default_{kind}_device"])
        for api in apis
        for index in api["devices"]
        if (device := sounddevice.query_devices(index))[f"max_{kind}_channels"]
    ]


class Stream:
    """One direction of audio between a device and a ring."""

    def __init__(self, kind: Kind, device: Endpoint, extra_seconds: float = 0) -> None:
        try:
            info = sounddevice.query_devices(device.index)
            channels = min(info[f"max_{kind}_channels"], 2)
            self.rate = _choose_rate(kind, device, channels, round(info["default_samplerate"]))
            self.ring = Ring(RING_SECONDS * self.rate, channels)
            self._stream: Any = sounddevice._StreamBase(
                kind,
                samplerate=self.rate,
                blocksize=int(PERIOD_SECONDS * self.rate),
                device=device.index,
                channels=channels,
                dtype="float32",
                latency=info[f"default_low_{kind}_latency"] + extra_seconds,
                callback=callback_address(kind),
                userdata=sounddevice._ffi.cast("void *", self.ring.address),
            )
            self.ring.set_patience(PATIENCE_SHARE * self.latency_seconds)
        except sounddevice.PortAudioError as error:
            raise UnavailableError(f"cannot open the {kind} {device}: {error.args[0]}") from None

    @property
    def active(self) -> bool:
        try:
            return bool(self._stream.active)
        except sounddevice.PortAudioError:
            return False

    @property
    def latency_seconds(self) -> float:
        """As PortAudio reports it."""
        return float(self._stream.latency)

    def start(self) -> None:
        try:
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise UnavailableError(f"cannot start audio: {error.args[0]}") from None

    def stop(self) -> None:
        self._stream.abort(ignore_errors=True)

    def close(self) -> None:
        self._stream.close(ignore_errors=True)


def _choose_rate(kind: Kind, device: Endpoint, channels: int, native_rate: int) -> int:
    check = sounddevice.check_input_settings if kind == "input" else sounddevice.check_output_settings
    try:
        check(device.index, channels, "float32", samplerate=PREFERRED_RATE)
    except sounddevice.PortAudioError:
        return native_rate
    return PREFERRED_RATE

"""A route between PortAudio's own devices: Windows, macOS, and Linux without a sound server."""

import sys
import time

from dfm_stream.errors import DfmError
from dfm_stream.live import portaudio
from dfm_stream.live.endpoints import Endpoint, Kind, UnavailableError
from dfm_stream.live.route import Route

CABLE_NAMES = ("cable input", "cable output", "blackhole")
CABLE_ADVICE = {
    "win32": "Install VB-Cable (https://vb-audio.com/Cable/)",
    "darwin": "Install BlackHole (brew install blackhole-2ch)",
}


class DeviceRoute(Route):
    def endpoints(self, kind: Kind) -> list[Endpoint]:
        return portaudio.endpoints(kind)

    def connect(self) -> tuple[Endpoint, Endpoint]:
        if self.ends:
            portaudio.refresh()
        wanted = self._wanted["output"]
        microphone, output = self._microphone(), self._cable() if wanted is None else self._named("output", wanted)
        if wanted is None and _is_cable(microphone):
            raise DfmError(f"{microphone} is the virtual microphone itself; name a real one with --input")
        self.ends = {"input": microphone, "output": output}
        return microphone, output

    def holds(self, seconds: float) -> bool:
        # These streams are never moved to another device: they stop, which the session notices.
        time.sleep(seconds)
        return True

    def close(self) -> None:
        """The cable is not ours to remove."""

    def _is_microphone(self, endpoint: Endpoint) -> bool:
        return not _is_cable(endpoint)

    def _cable(self) -> Endpoint:
        for endpoint in self.endpoints("output"):
            if _is_cable(endpoint):
                return endpoint
        advice = CABLE_ADVICE.get(sys.platform, "Start PipeWire or PulseAudio")
        raise UnavailableError(f"cannot make a virtual microphone. {advice}, or name an output with --output")


def _is_cable(endpoint: Endpoint) -> bool:
    return any(name in endpoint.name.casefold() for name in CABLE_NAMES)

"""A route through PipeWire or PulseAudio, which PortAudio reaches by ALSA's pulse plugin.

Both servers silently move a stream when its device goes or the default changes. That could loop the virtual
microphone into itself, or send the voice to the speakers, so every move ends the connection.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pulsectl

from dfm_stream.errors import DfmError
from dfm_stream.live import portaudio, virtual_mic
from dfm_stream.live.endpoints import Endpoint, Kind, UnavailableError
from dfm_stream.live.route import Route

SERVER_ERRORS = (pulsectl.PulseError, pulsectl.PulseDisconnected)
OWN_SOURCES = (virtual_mic.SOURCE, f"{virtual_mic.SINK}.monitor")


class ServerRoute(Route):
    def __init__(self, microphone: str | None, output: str | None) -> None:
        super().__init__(microphone, output)
        self._pulse: Any = None
        self._changed = False

    def endpoints(self, kind: Kind) -> list[Endpoint]:
        with self._server() as pulse:
            server = pulse.server_info()
            if kind == "input":
                devices, default = pulse.source_list(), server.default_source_name
            else:
                devices, default = pulse.sink_list(), server.default_sink_name
        return [Endpoint(device.index, device.name, device.description, device.name == default) for device in devices]

    def connect(self) -> tuple[Endpoint, Endpoint]:
        wanted = self._wanted["output"]
        output = None if wanted is None else self._named("output", wanted)
        microphone = self._microphone()
        if output is None:
            with self._server() as pulse:
                virtual_mic.create_virtual_mic(pulse)
                self._await_sink(pulse)
            output = self._named("output", virtual_mic.SINK)
        if microphone.name in (OWN_SOURCES if output.name == virtual_mic.SINK else [f"{output.name}.monitor"]):
            raise DfmError(f"{microphone} repeats {output}, so they would feed back; name a real microphone")
        self.ends = {"input": microphone, "output": output}
        # The plugin reads these as each stream opens. PipeWire then ends a stream rather than move it.
        os.environ.update(
            PULSE_SOURCE=microphone.name,
            PULSE_SINK=output.name,
            PULSE_PROP=f"{virtual_mic.OWNER}={os.getpid()} node.dont-reconnect=true",
        )
        self._changed = True
        return plugin_device("input"), plugin_device("output")

    def holds(self, seconds: float) -> bool:
        try:
            with self._server() as pulse:
                if not self._changed:
                    pulse.event_listen(timeout=seconds)
                changed, self._changed = self._changed, False
                return not changed or self._still_joined(pulse)
        except UnavailableError:
            return False

    def close(self) -> None:
        if self._pulse is not None:
            with suppress(UnavailableError), self._server() as pulse:
                virtual_mic.remove_virtual_mic(pulse)
            self._disconnect()

    def _is_microphone(self, endpoint: Endpoint) -> bool:
        return endpoint.name not in OWN_SOURCES and not endpoint.name.endswith(".monitor")

    def _still_joined(self, pulse: Any) -> bool:
        def ours(streams: list[Any]) -> list[Any]:
            return [stream for stream in streams if stream.proplist.get(virtual_mic.OWNER) == str(os.getpid())]

        microphone, output = self._microphone(), self._named("output", self.ends["output"].name)
        self.muted = any(source.mute for source in pulse.source_list() if source.index == microphone.index)
        # A stream that PipeWire has not linked yet has no device.
        unlinked = 2**32 - 1
        return (
            (microphone.index, output.index) == (self.ends["input"].index, self.ends["output"].index)
            and all(stream.source in (microphone.index, unlinked) for stream in ours(pulse.source_output_list()))
            and all(stream.sink in (output.index, unlinked) for stream in ours(pulse.sink_input_list()))
        )

    def _await_sink(self, pulse: Any) -> None:
        """PipeWire announces a module's devices a moment after it loads."""
        for _ in range(20):
            if any(sink.name == virtual_mic.SINK for sink in pulse.sink_list()):
                return
            pulse.event_listen(timeout=0.1)

    @contextmanager
    def _server(self) -> Iterator[Any]:
        try:
            if self._pulse is None:
                self._pulse = pulsectl.Pulse("dfm-stream", connect=False)
                self._pulse.connect(autospawn=False)
                self._pulse.event_mask_set("sink", "source", "sink_input", "source_output", "server")
                self._pulse.event_callback_set(self._on_event)
            yield self._pulse
        except SERVER_ERRORS as error:
            self._disconnect()
            raise UnavailableError(f"the sound server is not answering ({error})") from None

    def _on_event(self, event: object) -> None:
        self._changed = True
        raise pulsectl.PulseLoopStop

    def _disconnect(self) -> None:
        if self._pulse is not None:
            self._pulse.close()
            self._pulse = None


def plugin_device(kind: Kind) -> Endpoint:
    for endpoint in portaudio.endpoints(kind):
        if endpoint.name == "pulse":
            return endpoint
    raise DfmError(
        "ALSA's pulse plugin is missing. Install libasound2-plugins (Debian, Ubuntu), "
        "alsa-plugins-pulseaudio (Fedora) or alsa-plugins (Arch)"
    )

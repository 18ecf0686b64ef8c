"""The virtual microphone on PipeWire or PulseAudio: a null sink, and a source that repeats it.

The second module is needed because Chromium ignores bare monitors.
"""

import os
import re
from typing import Any

from dfm_stream.errors import DfmError

SOURCE, SINK = "dfm_stream", "dfm_stream_feed"
FORMAT = "rate=48000 channels=1 channel_map=mono format=float32le"
# The property that marks our devices and streams with our process id.
OWNER = "dfm_stream.owner"


def create_virtual_mic(pulse: Any) -> None:
    """Replaces what a crashed process left, but not what a running one is using."""
    running = {client.proplist.get("application.process.id") for client in pulse.client_list()}
    owners = {owner for _, owner in _modules(pulse)}
    if others := (owners & running) - {str(os.getpid())}:
        raise DfmError(f"dfm-stream is already running, as process {others.pop()}")
    if owners == {str(os.getpid())} and len(_modules(pulse)) == 2:
        return
    for index, _ in _modules(pulse):
        pulse.module_unload(index)
    owner = f"{OWNER}={os.getpid()}"
    load_null_sink(pulse, f"sink_name={SINK} {FORMAT} sink_properties=\"device.description='DFM Stream feed' {owner}\"")
    pulse.module_load(
        "module-remap-source",
        f"source_name={SOURCE} master={SINK}.monitor {FORMAT} "
        f"source_properties=\"device.description='DFM Stream' {owner}\"",
    )


def load_null_sink(pulse: Any, settings: str) -> int:
    # Without this, PulseAudio's null sink holds up to two seconds of audio.
    no_rewinds = "" if "PipeWire" in pulse.server_info().server_name else " norewinds=1"
    return int(pulse.module_load("module-null-sink", settings + no_rewinds))


def remove_virtual_mic(pulse: Any) -> None:
    for index, owner in _modules(pulse):
        if owner == str(os.getpid()):
            pulse.module_unload(index)


def _modules(pulse: Any) -> list[tuple[int, str]]:
    """The index and owning process of each of our modules, the source's before the sink's."""
    modules = sorted(pulse.module_list(), key=lambda module: module.name != "module-remap-source")
    return [
        (module.index, match[1]) for module in modules if (match := re.search(rf"{OWNER}=(\d+)", str(module.argument)))
    ]

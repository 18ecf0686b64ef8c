"""The output stream. PortAudio cannot resize a buffer, so a new stream opens beside the old and takes over."""

import time
from contextlib import closing, suppress

from dfm_stream.live import portaudio
from dfm_stream.live.endpoints import Endpoint, UnavailableError
from dfm_stream.live.worker import Worker

# By then the old stream has played what it held.
HAND_OVER_SECONDS = 0.5


class Playback:
    def __init__(self, device: Endpoint) -> None:
        self._device, self._extra_seconds = device, 0.0
        self.stream = portaudio.Stream("output", device)
        self._old: portaudio.Stream | None = None
        self._replaced_at = 0.0

    def deepen(self, extra_seconds: float, worker: Worker) -> None:
        """Make the device hold this much more than its least. Call it regularly."""
        if self._old and time.monotonic() - self._replaced_at < HAND_OVER_SECONDS:
            return
        self._close_old()
        if extra_seconds == self._extra_seconds:
            return
        self._extra_seconds = extra_seconds
        # A device that takes one stream at a time keeps the buffer that it has.
        with suppress(UnavailableError):
            new = self._old = portaudio.Stream("output", self._device, extra_seconds)
            if new.rate == self.stream.rate:
                new.start()
                worker.move_to(new.ring)
                self._old, self.stream, self._replaced_at = self.stream, new, time.monotonic()

    def start(self) -> None:
        self.stream.start()

    def stop(self) -> None:
        self._close_old()
        self.stream.stop()

    def close(self) -> None:
        with closing(self.stream):
            self._close_old()

    def _close_old(self) -> None:
        if self._old:
            self._old.close()
            self._old = None

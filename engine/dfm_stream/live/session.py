"""Keeps audio flowing: opens the streams, runs the worker, and reconnects when a device or the server goes."""

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from dfm_stream.enhancer import Enhancer
from dfm_stream.live import portaudio
from dfm_stream.live.depth import Depth
from dfm_stream.live.device_route import DeviceRoute
from dfm_stream.live.endpoints import UnavailableError
from dfm_stream.live.playback import Playback
from dfm_stream.live.route import Route
from dfm_stream.live.worker import BlockReport, Worker
from dfm_stream.options import Options

TICK_SECONDS = 0.2
RETRY_SECONDS = 0.3
# A microphone that delivers nothing for this long is treated as unplugged.
STARVED_SECONDS = 3.0
# By then the last words have played out.
REST_AFTER_SECONDS = 2.0
# How long the worker can be kept waiting for the GIL.
SWITCH_INTERVAL = 0.0002


@dataclass
class Status:
    """What listeners are told at each tick. They may change `max_attenuation_db`."""

    max_attenuation_db: float | None
    connection: str = ""
    # None while waiting for a device.
    enhancer: Enhancer | None = None
    blocks: list[BlockReport] = field(default_factory=list)
    device_seconds: float = 0.0
    dropouts: int = 0


class Listener(Protocol):
    def update(self, status: Status) -> None: ...


def open_route(microphone: str | None, output: str | None) -> Route:
    if sys.platform == "linux":
        # Without libpulse, or a server behind it, the devices are ALSA's own.
        with suppress(OSError, UnavailableError):
            from dfm_stream.live.server_route import ServerRoute

            route = ServerRoute(microphone, output)
            route.endpoints("input")
            return route
    return DeviceRoute(microphone, output)


class Session:
    def __init__(self, options: Options, stop: threading.Event) -> None:
        self._stop = stop
        self._status = Status(options.get("max_attenuation_db"))
        self._enhancer_at: Callable[[int], Enhancer] = cache(lambda rate: Enhancer(rate, whole_blocks=True, **options))
        # A wrong option or a missing GPU is reported before any device is touched.
        self._enhancer_at(portaudio.PREFERRED_RATE).warm_up()
        self._has_run = False

    def run(self, route: Route, listeners: Sequence[Listener]) -> None:
        """Until `stop` is set. Only the first connection's failure is an error; later ones are waited out."""
        sys.setswitchinterval(SWITCH_INTERVAL)
        # Start-up objects would make each full collection last tens of milliseconds.
        gc.freeze()
        while not self._stop.is_set():
            try:
                self._stream(route, listeners)
            except UnavailableError as error:
                if not self._has_run:
                    raise
                self._status.connection, self._status.enhancer, self._status.blocks = f"waiting: {error}", None, []
                self._tell(listeners)
                self._stop.wait(RETRY_SECONDS)

    def _stream(self, route: Route, listeners: Sequence[Listener]) -> None:
        status, reports = self._status, deque[BlockReport]()
        microphone, output = route.connect()
        with ExitStack() as stack:
            capture = stack.enter_context(closing(portaudio.Stream("input", microphone)))
            playback = stack.enter_context(closing(Playback(output)))
            enhancer = status.enhancer = self._enhancer_at(capture.rate)
            enhancer.max_attenuation_db = status.max_attenuation_db
            thread = stack.enter_context(ThreadPoolExecutor(1, "dfm-worker"))
            # On the worker's own thread, because ONNX Runtime keeps its CUDA graphs per thread.
            thread.submit(enhancer.warm_up).result()
            worker = Worker(enhancer, capture.ring, playback.stream.ring, playback.stream.rate, reports)
            depth = Depth(enhancer.block_samples / enhancer.sample_rate)
            work = thread.submit(worker.run)
            stack.callback(capture.ring.close)
            playback.start()
            capture.start()
            self._has_run = True
            status.connection = f"{route.ends['input']} -> {route.ends['output']}"
            earlier_dropouts = status.dropouts
            heard_at = unmuted_at = time.monotonic()
            while not self._stop.is_set() and not work.done():
                if not (route.holds(TICK_SECONDS) and capture.active and playback.stream.active):
                    break
                if not route.muted:
                    unmuted_at = time.monotonic()
                elif time.monotonic() - unmuted_at > REST_AFTER_SECONDS:
                    if not self._rest(route, (playback, capture), worker, listeners):
                        break
                    heard_at = unmuted_at = time.monotonic()
                status.blocks = [reports.popleft() for _ in range(len(reports))]
                playback.deepen(depth.extra_seconds(status.blocks), worker)
                status.device_seconds = capture.latency_seconds + playback.stream.latency_seconds
                status.dropouts = earlier_dropouts + worker.dropouts
                self._tell(listeners)
                enhancer.max_attenuation_db = status.max_attenuation_db
                if status.blocks:
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > STARVED_SECONDS:
                    break
        work.result()
        status.blocks = list(reports)
        self._tell(listeners)
        if not self._stop.is_set():
            raise UnavailableError("the audio devices changed")

    def _rest(
        self,
        route: Route,
        streams: Sequence[Playback | portaudio.Stream],
        worker: Worker,
        listeners: Sequence[Listener],
    ) -> bool:
        """Stop the streams while the microphone is muted: waking for silence is most of its cost. False to end."""
        for stream in reversed(streams):
            stream.stop()
        status = self._status
        joined, status.connection, status.blocks = status.connection, "waiting: the microphone is muted", []
        while route.muted:
            self._tell(listeners)
            if self._stop.is_set() or not route.holds(TICK_SECONDS):
                return False
        worker.expect_gap()
        for stream in streams:
            stream.start()
        status.connection = joined
        return True

    def _tell(self, listeners: Sequence[Listener]) -> None:
        for listener in listeners:
            listener.update(self._status)

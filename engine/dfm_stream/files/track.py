"""One audio stream of a recording: packets in, enhanced samples out to an encoder, with no delay."""

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from typing import Any

import av

from dfm_stream.alignment import DelayRemover
from dfm_stream.enhancer import Enhancer
from dfm_stream.files.decoding import Decoder
from dfm_stream.files.encoding import Encoder
from dfm_stream.files.picture import Picture
from dfm_stream.stft import Samples


class Track:
    """The engine runs on `thread`, which must be a single one, while the caller's thread decodes and encodes."""

    def __init__(
        self, decoder: Decoder, enhancer: Enhancer, encoder: Encoder, picture: Picture | None, thread: Executor
    ) -> None:
        self.decoder, self._enhancer, self._encoder, self._picture = decoder, enhancer, encoder, picture
        self._align = DelayRemover(enhancer.latency_samples)
        self._thread = thread
        self._pending: Future[Samples] | None = None

    def feed(self, packet: "av.Packet[Any]") -> None:
        self._enhance(self.decoder.decode(packet))

    def finish(self) -> None:
        self._enhance(self.decoder.flush())
        self._follow_with(self._thread.submit(self._enhancer.flush))
        self._follow_with(None)
        self._encoder.finish()

    def _enhance(self, chunks: Iterable[Samples]) -> None:
        for chunk in chunks:
            if self._picture:
                self._picture.before.add(chunk[:, 0])
            self._follow_with(self._thread.submit(self._enhancer.process, chunk))

    def _follow_with(self, work: Future[Samples] | None) -> None:
        previous, self._pending = self._pending, work
        if previous:
            self._write(previous.result())

    def _write(self, delayed: Samples) -> None:
        if len(clean := self._align(delayed)):
            if self._picture:
                self._picture.after.add(clean[:, 0])
            self._encoder.write(clean)

"""Headless Chromium records from the virtual microphone, as a meeting page would."""

import os
import queue
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from support.live_speech import NOISY, assert_cleaned

PAGE = b"""<script type="module">
await navigator.mediaDevices.getUserMedia({audio: true});
const devices = await navigator.mediaDevices.enumerateDevices();
const {deviceId} = devices.find(device => device.kind === "audioinput" && device.label === "DFM Stream");
const untouched = {echoCancellation: false, noiseSuppression: false, autoGainControl: false};
const stream = await navigator.mediaDevices.getUserMedia({audio: {deviceId: {exact: deviceId}, ...untouched}});
const [track] = stream.getAudioTracks();
const reader = new MediaStreamTrackProcessor({track, maxBufferSize: 2000}).readable.getReader();
for (;;) {
    const parts = [];
    while (parts.length < 25) {
        const {value} = await reader.read();
        parts.push(new Float32Array(value.numberOfFrames));
        value.copyTo(parts.at(-1), {planeIndex: 0, format: "f32-planar"});
        parts.rate = value.sampleRate;
        value.close();
    }
    await fetch(`/${parts.rate}`, {method: "POST", body: new Blob(parts)});
}
</script>"""
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --use-fake-ui-for-media-stream"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_chromium_lists_the_microphone_and_records_cleaner_speech(server):
    posted = queue.Queue()

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + PAGE)

        def do_POST(self):
            posted.put((int(self.path[1:]), self.rfile.read(int(self.headers["Content-Length"]))))
            self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as site, server.dfm_stream():
        threading.Thread(target=site.serve_forever, daemon=True).start()
        flags = [*FLAGS.split(), f"--user-data-dir={server.home}/chromium", *["--no-sandbox"] * (os.geteuid() == 0)]
        line = ["chromium", *flags, f"http://127.0.0.1:{site.server_port}/"]
        with subprocess.Popen(line, env=server.environment, stderr=subprocess.DEVNULL) as browser:
            try:
                rate, _ = posted.get(timeout=90)
                server.speak_and_listen(NOISY)
            finally:
                browser.terminate()
                site.shutdown()
    assert_cleaned(np.frombuffer(b"".join(samples for _, samples in posted.queue), np.float32), rate)

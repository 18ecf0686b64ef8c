import shutil
import tempfile
from pathlib import Path

import pytest

from support.sound_server import SoundServer


@pytest.fixture(params=["pulseaudio", "pipewire"])
def server(request):
    if not (shutil.which(request.param) and shutil.which("pactl")):
        pytest.skip(f"{request.param} and pactl are not installed")
    # Socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        server = SoundServer(request.param, Path(home))
        try:
            server.start()
            yield server
        finally:
            server.stop()

import shutil

import pytest

from support.sound_server import private_server


@pytest.fixture(params=["pulseaudio", "pipewire"])
def server(request):
    if not (shutil.which(request.param) and shutil.which("pactl")):
        pytest.skip(f"{request.param} and pactl are not installed")
    with private_server(request.param) as server:
        yield server

"""Runs the installed commands, as users do."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest


def command(name, *arguments):
    return [str(Path(sysconfig.get_path("scripts")) / name), *map(str, arguments)]


def run(name, *arguments, **settings):
    result = subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=600, **settings)
    assert "Traceback" not in result.stderr, result.stderr
    return result


needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def ffmpeg(*arguments):
    return subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout

"""`python` and `sh` examples are run. `shell` ones need hardware, data or an install, so their options are parsed."""

import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sysconfig

import pytest
import soundfile

from support.examples import PAGES, blocks, needs_an_agent_framework
from support.signals import noisy_speech

COMMANDS = {entry.name: entry for entry in importlib.metadata.distribution("dfm-stream").entry_points}


def last_line(block):
    return block.splitlines()[-1][:40]


@pytest.fixture
def workplace(tmp_path, corpus, monkeypatch):
    noisy, clean = noisy_speech(48000, 4.6)
    for name in ("interview.wav", "recordings/a.flac", "noisy/a.wav", "clean/a.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, clean if "clean" in name else noisy, 48000)
    shutil.copytree(corpus[1], tmp_path / "speech")
    shutil.copytree(corpus[3], tmp_path / "noise")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


@pytest.mark.parametrize(
    "block",
    [b for b in blocks("python") if not needs_an_agent_framework(b)],
    ids=last_line,
)
def test_python_examples_run(workplace, block):
    exec(block, {})


@pytest.mark.parametrize("block", blocks("sh"), ids=last_line)
def test_shell_examples_run(workplace, block):
    if "ffmpeg" in block and not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    subprocess.run(["bash", "-e", "-o", "pipefail", "-c", block], check=True, stdin=subprocess.DEVNULL)


def test_other_commands_have_real_options():
    lines = [shlex.split(line, comments=True) for block in blocks("shell") for line in block.splitlines()]
    ours = [line for line in lines if line and line[0] in COMMANDS]
    assert ours
    for name, *arguments in ours:
        COMMANDS[name].load().parse_args(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()

import os
import pty
import select
import termios

import numpy as np

from support.commands import command
from support.live_speech import NOISY, speech_score
from support.sound_server import wait_for


def test_meters_show_and_keys_bypass_weaken_and_quit(server):
    pid, terminal = pty.fork()
    if not pid:
        (program,) = command("dfm-stream")
        os.execve(program, [program], server.environment | {"TERM": "xterm", "COLUMNS": "120"})

    def await_text(text):
        screen = bytearray()

        def shown():
            while select.select([terminal], [], [], 0)[0]:
                screen.extend(os.read(terminal, 65536))
            return text.encode() in screen

        wait_for(shown, text)

    try:
        await_text("full strength")
        os.write(terminal, b"-")
        await_text("at most 30 dB")
        os.write(terminal, b"b")
        await_text("BYPASS")
        (heard,) = server.speak_and_listen(NOISY, "dfm_stream")
        await_text("steps per block")
    finally:
        os.write(terminal, b"q")
        _, status = os.waitpid(pid, 0)
    assert status == 0
    assert np.abs(speech_score(heard) - speech_score(NOISY)) < 1.5
    assert termios.tcgetattr(terminal)[3] & termios.ECHO
    os.close(terminal)

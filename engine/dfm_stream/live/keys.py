"""Keys for bypass and strength. Both set the attenuation limit, whose dry signal is delay-aligned."""

import math
import os
import sys
import threading

from dfm_stream.live.session import Status

STRENGTHS_DB = (6, 12, 18, 24, 30, math.inf)

if sys.platform == "win32":
    import msvcrt

    class Keyboard:
        def pressed(self) -> str:
            return msvcrt.getwch() if msvcrt.kbhit() else ""

        def close(self) -> None:
            """The console needs no restoring."""

else:
    import select
    import termios
    import tty

    class Keyboard:
        def __init__(self) -> None:
            # A background job that touches the terminal is stopped by the shell.
            self._owned = os.isatty(0) and _in_foreground()
            if self._owned:
                self._settings = termios.tcgetattr(0)
                tty.setcbreak(0)

        def pressed(self) -> str:
            ready = self._owned and _in_foreground() and select.select([0], [], [], 0)[0]
            return os.read(0, 32).decode(errors="ignore") if ready else ""

        def close(self) -> None:
            if self._owned and _in_foreground():
                termios.tcsetattr(0, termios.TCSANOW, self._settings)

    def _in_foreground() -> bool:
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False


class Keys(Keyboard):
    def __init__(self, max_attenuation_db: float | None, stop: threading.Event) -> None:
        super().__init__()
        self._stop, self._bypassed = stop, max_attenuation_db == 0
        self._strength = max_attenuation_db or math.inf

    def update(self, status: Status) -> None:
        for key in self.pressed().lower():
            if key == "q":
                self._stop.set()
            elif key in "b ":
                self._bypassed = not self._bypassed
            elif key in "+=":
                self._strength = min((db for db in STRENGTHS_DB if db > self._strength), default=self._strength)
            elif key == "-":
                self._strength = max((db for db in STRENGTHS_DB if db < self._strength), default=self._strength)
        status.max_attenuation_db = 0 if self._bypassed else None if self._strength == math.inf else self._strength

"""Measures the live delay and the idle CPU time on private sound servers, and prints Markdown tables."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from dfm_stream.cli.bench import ROUTES
from support.commands import command
from support.sound_server import private_server

SERVERS = ("pulseaudio", "pipewire")
STALLED_RUN_SECONDS, SETTLING_SECONDS, IDLE_SECONDS = 70, 10, 20
STALLS_MS, SECONDS_BETWEEN_STALLS = np.random.default_rng(0).permutation(np.linspace(5, 35, 12)), 4.3


def stall(groups: list[int], processes: list[int]) -> None:
    senders = [*(partial(os.killpg, group) for group in groups), *(partial(os.kill, pid) for pid in processes)]
    time.sleep(SETTLING_SECONDS)
    for milliseconds in STALLS_MS:
        try:
            for send in senders:
                send(signal.SIGSTOP)
            time.sleep(milliseconds / 1000)
        finally:
            for send in senders:
                send(signal.SIGCONT)
        time.sleep(SECONDS_BETWEEN_STALLS)


def compare_routes(kind: str, seconds: float, stalled: str) -> None:
    """Both at once, each on its own server, so that they meet the same host."""
    with ExitStack() as stack:
        servers, benches = [stack.enter_context(private_server(kind)) for _ in ROUTES], []
        for route, server in zip(ROUTES, servers, strict=True):
            bench = subprocess.Popen(
                command("dfm-bench", "--live", "--route", route, "--seconds", seconds, "--json", server.home / "json"),
                env=server.environment,
                stdout=subprocess.DEVNULL,
                process_group=0,
            )
            benches.append(stack.enter_context(bench))
            stack.callback(bench.terminate)
        if stalled != "nothing":
            daemons = [process.pid for server in servers for process in server.processes]
            stall([bench.pid for bench in benches], daemons if stalled == "servers too" else [])
        for bench, server in zip(benches, servers, strict=True):
            if bench.wait():
                raise SystemExit("dfm-bench failed")
            (run,) = json.loads((server.home / "json").read_text())["results"]
            delays, memory = run["delays_ms"], run["memory_mb"]
            print(
                f"| {kind} | {seconds:g} | {stalled} | {run['route']} | {statistics.median(delays):.1f} "
                f"| {min(delays):.1f} to {max(delays):.1f} | {run['dropouts']} "
                f"| {memory[0]:.0f}, {max(memory):.0f}, {memory[-1]:.0f} |",
                flush=True,
            )


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def idle_share(kind: str, muted: bool) -> float:
    """Of one core. Nothing plays into the microphone, so unmuted it sends zeros."""
    with private_server(kind) as server, server.dfm_stream() as process:
        server.pactl("set-source-mute", "mic", str(int(muted)))
        time.sleep(SETTLING_SECONDS)
        before = cpu_seconds(process.pid)
        time.sleep(IDLE_SECONDS)
        return (cpu_seconds(process.pid) - before) / IDLE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs=len(SERVERS), help="without stalls, on PulseAudio and on PipeWire")
    lengths = parser.parse_args().seconds
    print("| server | seconds | stalled | route | median delay ms | range | dropouts | first, peak and last MB |")
    print("|" + "---|" * 8)
    for kind, seconds in zip(SERVERS, lengths, strict=True):
        for stalled in ("programs", "servers too"):
            compare_routes(kind, STALLED_RUN_SECONDS, stalled)
        compare_routes(kind, seconds, "nothing")
    shares = {kind: [idle_share(kind, muted) for muted in (True, False)] for kind in SERVERS}
    print("\n| share of a core | muted | zeros |\n|---|---|---|")
    for kind, (muted, zeros) in shares.items():
        print(f"| {kind} | {muted:.2%} | {zeros:.1%} |")


if __name__ == "__main__":
    main()

"""Microphone to output: `route`, `streams`, `ring`, `worker`, `pacer`, kept running by `session`."""

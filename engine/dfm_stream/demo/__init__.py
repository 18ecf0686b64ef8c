"""The bundled noisy recording, which the demo and the benchmark use. CREDITS.md says whose it is."""

from pathlib import Path

RECORDING = Path(__file__).parent / "noisy.flac"

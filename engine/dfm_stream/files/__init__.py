"""Recordings and pipes: `decoding`, `track`, `encoding`, joined by `recording` and run many at a time by `batch`."""

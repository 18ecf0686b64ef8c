"""Signals and rigs that several test files use."""

"""Scores a model through the engine, as users hear it."""

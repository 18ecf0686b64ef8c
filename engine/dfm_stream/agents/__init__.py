"""Plug-ins for voice-agent frameworks. Each needs its extra."""

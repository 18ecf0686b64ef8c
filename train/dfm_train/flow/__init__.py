"""The flow from noisy (ζ = 0) to clean (ζ = 1) frames."""

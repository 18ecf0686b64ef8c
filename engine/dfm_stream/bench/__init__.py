"""What `dfm-bench` measures without a sound server."""

"""`python -m dfm_stream` is `dfm-stream`."""

from dfm_stream.cli.stream import main

if __name__ == "__main__":
    raise SystemExit(main())

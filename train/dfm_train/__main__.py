"""Lets `torchrun -m dfm_train` start the trainer."""

from dfm_train.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

"""Downloads the speech and noise that sources.tsv lists, under names that are the same on every machine."""

import argparse
import csv
import functools
import hashlib
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, sosfiltfilt
from tqdm import tqdm

from dfm_stream.files.decoding import read_mono

# Maps each path in a source to a function that reads it.
Files = dict[str, Callable[[], bytes]]
# A file is high-passed only if that takes off more of its power than this.
RUMBLE_SHARE = 0.01
LONGEST_SECONDS = 3600


def gather(table: Path, downloads: Path, corpus: Path) -> None:
    with table.open(encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    seen = set()
    for row in tqdm(rows, unit="source"):
        package = row["source"].removeprefix("debian:")
        list_files = _repository_files if package == row["source"] else _package_files
        for path, read in sorted(list_files(package, row["revision"], downloads / package).items()):
            if not (match := re.fullmatch(row["paths"], path)):
                continue
            if not (data := read()):
                tqdm.write(f"skipping {package}: {path} is empty or missing")
            elif (digest := hashlib.sha256(data).digest()) not in seen:
                seen.add(digest)
                name = re.sub(r"[^\w.-]+", "_", path)
                _store(data, corpus / match.expand(row["folder"]) / name, float(row["high_pass_hz"] or 0))


def _repository_files(name: str, commit: str, folder: Path) -> Files:
    if not folder.exists():
        subprocess.run(["git", "clone", "--bare", f"https://github.com/{name}", folder], check=True)

    def read(path: str) -> bytes:
        return subprocess.run(["git", "show", f"{commit}:{path}"], cwd=folder, capture_output=True, check=False).stdout

    listing = subprocess.check_output(["git", "ls-tree", "-rz", "--name-only", commit], cwd=folder, text=True)
    return {path: functools.partial(read, path) for path in listing.split("\0")}


def _package_files(name: str, version: str, folder: Path) -> Files:
    unpacked = folder / "unpacked"
    if not unpacked.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", f"{name}={version}"], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", *folder.glob("*.deb"), unpacked], check=True)
    return {path.relative_to(unpacked).as_posix(): path.read_bytes for path in unpacked.rglob("*") if path.is_file()}


def _store(data: bytes, path: Path, high_pass_hz: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    if path.suffix == ".m4a":
        # Training reads no AAC.
        _write(path.with_suffix(".flac"), *read_mono(path, LONGEST_SECONDS))
        path.unlink()
    elif high_pass_hz:
        samples, rate = soundfile.read(path)
        kept = sosfiltfilt(butter(4, high_pass_hz, "highpass", fs=rate, output="sos"), samples, axis=0)
        if np.sum((samples - kept) ** 2) > RUMBLE_SHARE * np.sum(samples**2):
            _write(path, kept, rate)


def _write(path: Path, samples: np.ndarray, rate: int) -> None:
    soundfile.write(path, samples / max(1, np.abs(samples).max()), rate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="for clones, as OWNER/NAME, and packages; what is there is reused")
    parser.add_argument("corpus", type=Path, help="gets the folders speech and noise")
    arguments = parser.parse_args()
    gather(Path(__file__).with_name("sources.tsv"), arguments.downloads, arguments.corpus)

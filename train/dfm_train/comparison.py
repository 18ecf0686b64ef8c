"""Trains the DFM paper's four methods under both objectives on equal budgets, and compares them scene by scene."""

import dataclasses
import itertools
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import wilcoxon

from dfm_stream.errors import DfmError
from dfm_train.checkpoint import scores_file
from dfm_train.config import Config
from dfm_train.recipe import Sources, open_run, plan_stages
from dfm_train.trainer import StageTrainer

# What the velocity net is conditioned on.
METHODS = {"CFM": "time", "ARF": "none", "CFM+DL": "both", "DFM": "state"}
OBJECTIVES = ("velocity", "data")
MEASURES = ("pesq", "si_sdr")

Scores = dict[str, NDArray[np.float64]]


def compare(config: Config, sources: Sources, folder: Path, init: str | None) -> str | None:
    """Every run shares one encoder, and sees the same scenes. The table goes to the leading process alone."""
    if config.network.velocity != "ncsnpp" or not config.velocity.steps:
        raise DfmError('--compare needs network.velocity = "ncsnpp" and velocity steps, as in paper-narrow')
    if not (init or config.discriminative.steps):
        raise DfmError("--compare needs an encoder: pass --init, or give the discriminative stage some steps")
    with open_run(config, sources, folder) as run:

        def train(variant: Config, name: str, start: str | None) -> Path:
            checkpoint, stages = plan_stages(variant, folder / name, start)
            for stage in stages:
                StageTrainer(stage, checkpoint, dataclasses.replace(run, folder=folder / name)).train()
            # The leader has now written its files.
            run.hardware.gather(None)
            return folder / name

        if config.discriminative.steps:
            init = str(train(_only(config, "discriminative"), "encoder", init))
        folders = {}
        for objective, (method, conditioning) in itertools.product(OBJECTIVES, METHODS.items()):
            network = config.network.model_copy(update={"predicts": objective, "conditioning": conditioning})
            variant = _only(config, "velocity").model_copy(update={"network": network})
            folders[objective, method] = train(variant, f"{method}-{objective}".lower(), init)
        if not run.hardware.leads:
            return None
    suffix = f"at_{config.most_steps}"
    results = {key: _read_scores(run_folder, suffix) for key, run_folder in folders.items()}
    return _table(_read_scores(folders["data", "DFM"], "noisy"), results)


def _only(config: Config, stage: str) -> Config:
    others = {"discriminative", "velocity", "difficulty"} - {stage}
    return config.model_copy(update={name: getattr(config, name).model_copy(update={"steps": 0}) for name in others})


def _read_scores(folder: Path, suffix: str) -> Scores:
    stored = json.loads((folder / scores_file("velocity")).read_text())
    return {measure: np.array(stored[f"{measure}_{suffix}"], float) for measure in MEASURES}


def _table(noisy: Scores, results: dict[tuple[str, str], Scores]) -> str:
    def row(objective: str, method: str, scores: Scores, rival: Scores | None) -> str:
        cells = [objective, method]
        for measure in MEASURES:
            test = rival and wilcoxon(scores[measure], rival[measure], nan_policy="omit")
            cells += [f"{np.nanmean(scores[measure]):.2f}", f"{test.pvalue:.2g}" if test else ""]
        return f"| {' | '.join(cells)} |"

    rows = [
        row(objective, method, scores, None if method == "DFM" else results[objective, "DFM"])
        for (objective, method), scores in results.items()
    ]
    header = ["| objective | method | PESQ | p | SI-SDR | p |", "|---|---|---|---|---|---|"]
    footer = f"\n{len(noisy['pesq'])} validation scenes. p is from a paired Wilcoxon test against DFM."
    return "\n".join([*header, row("", "noisy input", noisy, None), *rows, footer])

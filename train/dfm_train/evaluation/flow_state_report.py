"""The flow-state analysis as text and as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dfm_stream.atomic import atomic_path
from dfm_train.evaluation.flow_state import SNRS_DB, Predictions, SnrSweep, StepSweep

NAMES = {"isnr": "iSNR", "gsnr": "gSNR", "zeta": "ζ"}


def summary(snrs: SnrSweep, steps: StepSweep, predictors: Sequence[Predictions]) -> str:
    rows = {
        "SNR dB": SNRS_DB,
        "  relative kNN": snrs.knn,
        "  relative MMD": snrs.mmd,
        "step": range(len(steps.latent)),
        "  SW2, waveform": steps.waveform,
        "  SW2, latent": steps.latent,
    }
    lines = [f"{name:16}" + "".join(f"{value:8.3g}" for value in values) for name, values in rows.items()]
    return "\n".join(lines + [f"{each.quantity} predictor: {_verdict(each)}" for each in predictors])


def plot(snrs: SnrSweep, steps: StepSweep, predictors: Sequence[Predictions], path: Path) -> None:
    figure = Figure((11, 7), layout="constrained")
    top, bottom = np.ravel(np.asarray(figure.subfigures(2)))
    map_panel, snr_panel, step_panel = top.subplots(1, 3)

    *noisy, clean = np.array(snrs.embedding)
    dots = map_panel.scatter(*np.concatenate(noisy).T, s=9, c=np.repeat(SNRS_DB, len(clean)))
    map_panel.scatter(*clean.T, s=12, c="red", marker="x", linewidths=0.7, label="clean")
    map_panel.set(title="t-SNE of each recording's mean z", xticks=[], yticks=[])
    top.colorbar(dots, ax=map_panel, label="SNR (dB)")

    snr_panel.plot(SNRS_DB, np.transpose([snrs.knn, snrs.mmd]), "o-", label=["kNN", "MMD"])
    snr_panel.set(title="distance to clean z", xlabel="SNR (dB)", ylabel="relative to clean speech's", yscale="log")
    step_panel.plot(np.transpose([steps.waveform, steps.latent]), "o-", label=["waveform", "latent"])
    step_panel.set(title="sliced Wasserstein distance to clean", xlabel="step", xticks=range(len(steps.latent)))
    for panel in (map_panel, snr_panel, step_panel):
        panel.legend()

    for panel, each in zip(bottom.subplots(1, len(predictors), squeeze=False)[0], predictors, strict=True):
        panel.axline((0, 0), (1, 1), color="lightgrey", zorder=0)
        panel.scatter(each.true, each.predicted, s=6)
        panel.set(title=f"{NAMES[each.quantity]}: {_verdict(each)}", xlabel="true", ylabel="predicted", aspect=1)
    with atomic_path(path) as partial:
        figure.savefig(partial, format="png", dpi=90)


def _verdict(predictions: Predictions) -> str:
    return f"MAE {predictions.mae:.3f}, r {predictions.pearson:.3f}"

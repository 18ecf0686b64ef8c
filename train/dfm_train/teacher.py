"""Representation alignment: the velocity net's features learn to predict a speech model's view of the clean speech."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfm_stream.errors import DfmError
from dfm_train.networks.layers import flatten_frequency

TEACHER_RATE = 16000
HIDDEN = 256
# The teacher costs many times what the model does, so it hears one stream in this many.
STREAM_STRIDE = 4


class Alignment(nn.Module):
    """Only the projection learns. Neither it nor the teacher is part of the model."""

    def __init__(self, teacher: str, feature_width: int, rate: int) -> None:
        super().__init__()
        if rate != TEACHER_RATE:
            raise DfmError(f"loss.alignment needs whole bins up to {TEACHER_RATE // 2} Hz, as its teacher hears")
        self._teacher, teacher_width = teacher, _load_teacher(teacher).config.hidden_size
        self.project = nn.Sequential(
            nn.LayerNorm(feature_width), nn.Linear(feature_width, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, teacher_width)
        )

    def forward(self, features: Tensor, clean: Tensor) -> Tensor:
        """The mean cosine distance, for (band, time, stream, channel) features and (stream, samples) speech."""
        with torch.no_grad():
            speech = functional.layer_norm(clean[::STREAM_STRIDE], clean.shape[1:])
            wanted = _load_teacher(self._teacher).to(clean.device)(speech).last_hidden_state.transpose(1, 2)
        projected = self.project(flatten_frequency(features[:, :, ::STREAM_STRIDE])).permute(1, 2, 0)
        return (
            1 - functional.cosine_similarity(functional.adaptive_avg_pool1d(projected, wanted.shape[2]), wanted).mean()
        )


@cache
def _load_teacher(name: str) -> Any:
    """Its lower half: the upper layers of a recogniser keep little but the letters."""
    try:
        from transformers import AutoConfig, AutoModel, logging
    except ModuleNotFoundError:
        raise DfmError('loss.alignment needs transformers. In a checkout, run: pip install ".[whisper]"') from None
    logging.set_verbosity_error()
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        config.num_hidden_layers = max(config.num_hidden_layers // 2, 1)
        teacher = AutoModel.from_pretrained(name, config=config, use_safetensors=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise DfmError(f"cannot load loss.teacher {name!r}: {error}") from None
    if teacher.main_input_name != "input_values":
        raise DfmError(f"loss.teacher must be a model of raw speech, such as wav2vec 2.0, and {name!r} is not")
    return teacher.eval()

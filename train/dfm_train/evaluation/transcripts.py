"""How far Whisper's transcript of a recording is from its transcript of the clean speech."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import soxr

from dfm_stream.errors import DfmError
from dfm_stream.stft import Samples
from dfm_train.evaluation.measures import WIDEBAND_RATE

try:
    import jiwer
    from transformers import logging, pipeline
    from transformers.models.whisper.english_normalizer import BasicTextNormalizer
except ModuleNotFoundError as error:
    raise DfmError(f'{error.name} is missing. In a dfm-stream checkout, run: pip install ".[eval,whisper]"') from None

MODEL = "openai/whisper-base"
# Far more than speech has. It ends the loops that noise can send Whisper into.
TOKENS_PER_SECOND = 10
# As in Whisper's own command. A greedy search often ends the transcript at the first pause.
BEAMS = 5


class WordErrors:
    def __init__(self, language: str) -> None:
        logging.set_verbosity_error()
        self._recogniser, self._language = pipeline("automatic-speech-recognition", MODEL), language
        self._cached_words = lru_cache(maxsize=256)(self._words)

    def __call__(self, clean: Samples, heard: Samples, rate: int) -> float:
        """The word error rate, at most 1. NaN if the clean speech has no words."""
        wanted, found = (self._cached_words(soxr.resample(x, rate, WIDEBAND_RATE).tobytes()) for x in (clean, heard))
        return min(float(jiwer.wer(wanted, found)), 1) if wanted else math.nan

    def _words(self, wideband: bytes) -> str:
        samples = np.frombuffer(wideband, np.float32).copy()
        seconds = len(samples) / WIDEBAND_RATE
        settings = {
            "language": self._language,
            "num_beams": BEAMS,
            "max_new_tokens": 10 + int(min(seconds, 30) * TOKENS_PER_SECOND),
        }
        try:
            result: Any = self._recogniser(samples, return_timestamps=seconds > 30, generate_kwargs=settings)
        except ValueError as error:
            raise DfmError(f"Whisper: {error}") from None
        return str(BasicTextNormalizer()(result["text"])).strip()

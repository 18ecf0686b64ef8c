"""Signal-to-noise ratios on the 0 to 1 scale of the DFM paper's eq. 14."""

from torch import Tensor

LOWEST_DB, SPAN_DB = -10, 70


def normalised_snr(speech_power: Tensor, noise_power: Tensor) -> Tensor:
    return ((10 * (speech_power / noise_power).log10() - LOWEST_DB) / SPAN_DB).clamp(0, 1)


def overall_snr(frame_snrs: Tensor, frame_powers: Tensor) -> Tensor:
    """Of whole utterances, from the normalised SNR and the total power of each frame on the last axis."""
    noise_powers = frame_powers / (1 + 10 ** ((frame_snrs * SPAN_DB + LOWEST_DB) / 10))
    return normalised_snr((frame_powers - noise_powers).sum(-1), noise_powers.sum(-1))

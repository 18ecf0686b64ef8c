"""Voice-agent frameworks expect audio back at the rate that they gave it."""

from dfm_stream.enhancer import Enhancer
from dfm_stream.errors import DfmError
from dfm_stream.options import Options


def same_rate_enhancer(rate: int, options: Options, setting: str) -> Enhancer:
    """`setting` is the framework's name for the rate."""
    enhancer = Enhancer(rate, **options)
    if enhancer.output_rate != rate:
        raise DfmError(
            f"this model makes up a band that {rate} Hz cannot hold; set {setting} to {enhancer.output_rate}"
        )
    return enhancer

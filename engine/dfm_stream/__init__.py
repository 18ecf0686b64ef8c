"""Real-time speech enhancement by Discriminative Flow Matching."""

import importlib
from typing import TYPE_CHECKING

from dfm_stream.errors import DfmError

if TYPE_CHECKING:
    from dfm_stream.enhancer import Enhancer, enhance
    from dfm_stream.pool import StreamPool

__version__ = "0.1.0"
__all__ = ["DfmError", "Enhancer", "StreamPool", "__version__", "enhance"]


def __getattr__(name: str) -> object:
    # Numba and ONNX Runtime load on first use, so that `--help` answers at once.
    if name in __all__:
        return getattr(
            importlib.import_module("dfm_stream.pool" if name == "StreamPool" else "dfm_stream.enhancer"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

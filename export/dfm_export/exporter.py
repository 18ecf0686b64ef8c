"""Checkpoint to model folder, and on to TensorRT engines."""

from pathlib import Path

from dfm_export.graphs import to_onnx
from dfm_export.half import to_half
from dfm_export.parity import largest_difference, probe_frames
from dfm_stream.backends.interface import CallSize
from dfm_stream.backends.tensorrt_engines import engine_file
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Model
from dfm_stream.networks import CALL_FRAMES
from dfm_stream.ports import graphs_for
from dfm_train.checkpoint import Checkpoint

CHECK_SECONDS = 6
# Past this many parameters, the check takes just long enough to use every size of call.
LARGE_MODEL, SHORT_CHECK_SECONDS = 10_000_000, 1.5
# On frames whose values are about 1.
TOLERANCE, HALF_TOLERANCE = 2e-3, 1e-2


def export(checkpoint: Checkpoint, folder: Path, *, half: bool = False) -> float:
    """Write the model folder, unless it disagrees with PyTorch. Returns the largest difference."""
    model = checkpoint.model()
    exported = to_onnx(model, checkpoint.config)
    exported, tolerance = (to_half(exported), HALF_TOLERANCE) if half else (exported, TOLERANCE)
    is_large = sum(parameter.numel() for parameter in model.parameters()) > LARGE_MODEL
    frames = probe_frames(exported.signal, SHORT_CHECK_SECONDS if is_large else CHECK_SECONDS)
    difference = largest_difference(exported, model, frames)
    if not difference <= tolerance:
        raise DfmError(f"ONNX differs from PyTorch by {difference:.2g}, over {tolerance:g}; nothing was written")
    exported.save(folder, checkpoint.history)
    return difference


def build_engines(model: Model, gpu: int) -> list[Path]:
    """Fill the cache that `--backend tensorrt` reads."""
    sizes = [CallSize(1, frames) for frames in CALL_FRAMES]
    jobs = dict.fromkeys((graph, size) for size in sizes for call in (0, 1) for graph in graphs_for(model, size, call))
    return [engine_file(graph, size, gpu) for graph, size in jobs]

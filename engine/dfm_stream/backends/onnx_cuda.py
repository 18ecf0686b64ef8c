"""ONNX Runtime on CUDA: buffers stay on the device, and each binding replays a CUDA graph of its own."""

import contextlib
import importlib.metadata
import io
import itertools
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import onnxruntime

from dfm_stream.backends.cuda_driver import NO_GPU_ADVICE, require_gpu
from dfm_stream.backends.interface import GPU_BATCH_SIZES, ONE_FRAME, Array, CallSize
from dfm_stream.backends.onnx_session import bind_values, fastest_form, session_options
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Graph, Shape

PROVIDER = "CUDAExecutionProvider"


class DeviceBuffer:
    def __init__(self, shape: Shape, gpu: int) -> None:
        self._staging = np.zeros(shape, np.float32)
        self.value = onnxruntime.OrtValue.ortvalue_from_numpy(self._staging, "cuda", gpu)

    def write(self, values: Array | float) -> None:
        self._staging[...] = values
        self.value.update_inplace(self._staging)

    def read(self) -> Array:
        return np.asarray(self.value.numpy())


class OnnxCuda:
    batch_sizes: tuple[int, ...] = GPU_BATCH_SIZES

    def __init__(self, gpu: int, graph: Graph) -> None:
        """Loads `graph` at once, so that a broken set-up is reported before anything is allocated."""
        _require_gpu_build()
        require_gpu(gpu)
        self._gpu = gpu
        self._sessions: dict[tuple[str, CallSize], onnxruntime.InferenceSession] = {}
        self._graph_ids = itertools.count(1)
        # It prints what it cannot load instead of raising; the session below is the real check.
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
        self._session(graph, ONE_FRAME)

    def allocate(self, shape: Shape) -> DeviceBuffer:
        return DeviceBuffer(shape, self._gpu)

    def bind(
        self, graph: Graph, size: CallSize, inputs: Mapping[str, DeviceBuffer], outputs: Mapping[str, DeviceBuffer]
    ) -> Callable[[], object]:
        session = self._session(graph, size)
        sides = ({name: buffer.value for name, buffer in side.items()} for side in (inputs, outputs))
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("gpu_graph_id", str(next(self._graph_ids)))
        # The first call runs the graph several times to capture it, which is safe as no input is also an output.
        return partial(session.run_with_iobinding, bind_values(session, graph, *sides), options)

    def _session(self, graph: Graph, size: CallSize) -> onnxruntime.InferenceSession:
        if (graph.name, size) not in self._sessions:
            options = session_options(size)
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            provider = (PROVIDER, {"device_id": self._gpu, "enable_cuda_graph": 1, "use_tf32": 0})
            try:
                session = onnxruntime.InferenceSession(
                    fastest_form(graph, size), options, [provider], enable_fallback=0
                )
            except Exception as error:  # ONNX Runtime's errors share no narrower base class.
                raise _cannot_start(str(error).strip()) from None
            if PROVIDER not in session.get_providers():
                raise _cannot_start("its CUDA provider did not load")
            self._sessions[graph.name, size] = session
        return self._sessions[graph.name, size]


def _cannot_start(cause: str) -> DfmError:
    return DfmError(
        f"ONNX Runtime could not start on CUDA: {cause}. If the CUDA or cuDNN libraries are missing, run "
        '`pip install "onnxruntime-gpu[cuda,cudnn]"`, which is what the cuda extra installs'
    )


def _require_gpu_build() -> None:
    if PROVIDER in onnxruntime.get_available_providers():
        return
    installed = {name.replace("_", "-") for name in importlib.metadata.packages_distributions().get("onnxruntime", [])}
    if "onnxruntime-gpu" in installed:
        raise DfmError(
            "the CPU package onnxruntime was installed over onnxruntime-gpu, and replaced its files. Run "
            "`pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-gpu`"
        )
    raise DfmError(
        "this ONNX Runtime has no CUDA support. On x86-64 Linux or Windows, run `pip uninstall -y onnxruntime`, "
        f"then `pip install onnxruntime-gpu`; {NO_GPU_ADVICE}"
    )

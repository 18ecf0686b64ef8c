"""ONNX Runtime on CUDA: tensors stay on the device, and each binding replays a CUDA graph of its own."""

import contextlib
import importlib.metadata
import io
import itertools
from collections.abc import Mapping
from functools import partial

import onnxruntime

from dfm_stream.backends.cuda_driver import NO_GPU_ADVICE, require_gpu
from dfm_stream.backends.interface import GPU_BATCH_SIZES, Call, CallSize, Memory, Tensor
from dfm_stream.backends.onnx_session import ERRORS_ONLY, bind_tensors, session_options
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Graph

PROVIDER = "CUDAExecutionProvider"


class OnnxCuda:
    batch_sizes: tuple[int, ...] = GPU_BATCH_SIZES

    def __init__(self, gpu: int, graph: Graph, size: CallSize) -> None:
        """Loads `graph` at once, so that a broken set-up is reported before any audio comes."""
        _require_gpu_build()
        require_gpu(gpu)
        from dfm_stream.backends.cuda_runtime import CudaDevice

        self._gpu, self._device = gpu, CudaDevice(gpu)
        self._sessions: dict[tuple[str, CallSize], onnxruntime.InferenceSession] = {}
        self._graph_ids = itertools.count(1)
        # Or each session warns that CUDA is built in, and not a plug-in.
        onnxruntime.set_default_logger_severity(ERRORS_ONLY)
        # It prints what it cannot load instead of raising; the session below is the real check.
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
        self._session(graph, size)

    def allocate(self, count: int) -> Memory:
        return self._device.allocate(count)

    def bind(self, graph: Graph, size: CallSize, tensors: Mapping[str, Tensor]) -> Call:
        session = self._session(graph, size)
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("gpu_graph_id", str(next(self._graph_ids)))
        # The first call runs the graph several times to capture it, which is safe as no input is also an output.
        return partial(session.run_with_iobinding, bind_tensors(session, graph, tensors, "cuda", self._gpu), options)

    def _session(self, graph: Graph, size: CallSize) -> onnxruntime.InferenceSession:
        if (graph.name, size) not in self._sessions:
            options = session_options(size)
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            # On the stream of the copies, so that they and the graph stay in order.
            stream = str(int(self._device.stream))
            settings = {"device_id": self._gpu, "user_compute_stream": stream, "enable_cuda_graph": 1, "use_tf32": 0}
            try:
                session = onnxruntime.InferenceSession(graph.onnx, options, [(PROVIDER, settings)], enable_fallback=0)
            except Exception as error:  # ONNX Runtime's errors share no narrower base class.
                raise _cannot_start(str(error).strip()) from None
            if PROVIDER not in session.get_providers():
                raise _cannot_start("its CUDA provider did not load")
            # The stream must outlive the session.
            vars(session)["stream_owner"] = self._device
            self._sessions[graph.name, size] = session
        return self._sessions[graph.name, size]


def _cannot_start(cause: str) -> DfmError:
    return DfmError(
        f"ONNX Runtime could not start on CUDA: {cause}. If the CUDA or cuDNN libraries are missing, run "
        '`pip install "onnxruntime-gpu[cuda,cudnn]"`, which the cuda extra installs'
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

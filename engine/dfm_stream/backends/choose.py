"""Opens the back end that was asked for, or says why it cannot. It never falls back to another."""

from dfm_stream.backends.cuda_driver import require_gpu
from dfm_stream.backends.interface import ONE_FRAME, Backend
from dfm_stream.devices import BACKENDS, parse_device
from dfm_stream.errors import DfmError
from dfm_stream.model_folder import Model


def open_backend(name: str, device: str, model: Model) -> Backend:
    gpu = parse_device(device)
    if name not in BACKENDS:
        raise DfmError(f"unknown back end {name!r}: use {' or '.join(BACKENDS)}")
    if name == "tensorrt":
        if gpu is None:
            raise DfmError("TensorRT runs on a GPU only: add --device cuda")
        require_gpu(gpu)
        from dfm_stream.backends.tensorrt_cuda import TensorRt

        return TensorRt(gpu)
    if gpu is None:
        from dfm_stream.backends.onnx_cpu import OnnxCpu

        return OnnxCpu()
    from dfm_stream.backends.onnx_cuda import OnnxCuda

    return OnnxCuda(gpu, (*model.whole_steps, model.encoder)[0], ONE_FRAME)

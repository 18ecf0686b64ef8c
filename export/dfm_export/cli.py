"""`dfm-export`"""

import argparse
from pathlib import Path

from dfm_stream.cli.command import Command, count
from dfm_stream.errors import DfmError


def _export(arguments: argparse.Namespace) -> None:
    from dfm_export.exporter import build_engines, export
    from dfm_stream.backends.tensorrt_engines import import_tensorrt
    from dfm_stream.model_folder import MANIFEST, load_model
    from dfm_train.checkpoint import load_checkpoint

    if (arguments.output / MANIFEST).exists() and not arguments.overwrite:
        raise DfmError(f"{arguments.output} already holds a model; pass --overwrite to replace it")
    if arguments.tensorrt:
        import_tensorrt()
    difference = export(load_checkpoint(arguments.checkpoint), arguments.output, half=arguments.half)
    print(f"Wrote {arguments.output}. It is within {difference:.1e} of PyTorch.")
    if arguments.tensorrt:
        for path in build_engines(load_model(arguments.output), arguments.gpu):
            print(f"Built {path}")


main = Command("dfm-export", "Export a checkpoint as a model folder, checked against PyTorch.", _export, extra="train")
main.add_argument("checkpoint", help="a run folder, a .safetensors file, or a bundled model's name")
main.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
main.add_argument("--overwrite", action="store_true", help="replace the model in FOLDER")
main.add_argument("--half", action="store_true", help="compute in float16, for GPUs")
main.add_argument("--tensorrt", action="store_true", help="also build TensorRT engines into the cache")
main.add_argument("--gpu", type=count(0), default=0, metavar="N", help="the GPU to build for (default: 0)")

"""Fill a model folder from a merged checkpoint."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from rich.console import Console
from rich.progress import track
from safetensors.numpy import save_file

from chemscribe_export import t5
from chemscribe_export.checkpoint import Checkpoint
from chemscribe_export.folder import write_manifest
from chemscribe_export.graph import build_graph
from chemscribe_export.segments import pack


def build(checkpoint: Checkpoint, version: str, folder: Path) -> None:
    shape = t5.shape(checkpoint)
    shutil.copyfile(checkpoint.folder / "tokenizer.json", folder / "tokenizer.json")
    for name, table in t5.tables(checkpoint).items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(table))
    packed = {}
    count = shape.encoder_layers + 2 * shape.decoder_layers + 2
    for name, segment in track(
        t5.segments(checkpoint), "Building the model", count, console=Console(stderr=True)
    ):
        for precision in ("fp32", "bf16", "int8"):
            (folder / precision).mkdir(exist_ok=True)
            graph = build_graph(name, segment, shape, precision)
            onnx.save(graph, folder / precision / f"{name}.onnx")
        packed[name] = pack(segment, shape.gated)
    if all(packed.values()):
        arrays = {
            f"{name}.{k}": v for name, parts in packed.items() for k, v in (parts or {}).items()
        }
        save_file(arrays, folder / "int8" / "packed.safetensors")
    write_manifest(folder, version, shape)

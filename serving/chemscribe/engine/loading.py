"""Open a model folder as a runner on the chosen device."""

from chemscribe.engine.device import Device
from chemscribe.engine.options import Options
from chemscribe.engine.t5 import T5Runner
from chemscribe_export.folder import ModelFolder
from chemscribe_export.store import cache_folder


def check_device(options: Options) -> None:
    """Fail before any download if the device cannot be used. Nothing falls back to the CPU."""
    if options.device != "cpu":
        from chemscribe.engine.cuda import require_gpu

        require_gpu(options.device)


def load_runner(folder: ModelFolder, options: Options) -> T5Runner:
    device, precision = Device(), options.chosen_precision
    if options.device != "cpu":
        from chemscribe.engine.cuda import CudaDevice

        engines = cache_folder() / "tensorrt" / folder.version
        device = CudaDevice(options.device, precision == "bf16", engines)
    return T5Runner(folder, precision, device)

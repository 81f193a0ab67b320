"""Find a Triton server: the one on PATH, or else the one inside NVIDIA's PyTriton wheel."""

import logging
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from filelock import FileLock

from chemscribe.errors import ChemScribeError
from chemscribe_export.folder import publishing
from chemscribe_export.store import cache_folder

log = logging.getLogger(__name__)

# It holds Triton 2.51. It also pins NumPy below 2, so only its binaries are taken.
_WHEEL = "nvidia-pytriton==0.7.0"


def repository() -> Path:
    """The model repository: the wheel's copy, or the checkout's own."""
    packaged = Path(__file__).with_name("model_repository")
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "model_repository"


def server_command() -> tuple[list[str], dict[str, str]]:
    """A command, and the environment in which its Python backend runs this Python."""
    environment = dict(os.environ)
    for name, first in (
        ("PATH", Path(sys.executable).parent),
        ("LD_LIBRARY_PATH", sysconfig.get_config_var("LIBDIR")),
    ):
        environment[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
    if installed := shutil.which("tritonserver"):
        return [installed], environment
    folder = _unpacked() / "pytriton" / "tritonserver"
    return [
        str(folder / "bin" / "tritonserver"),
        f"--backend-directory={folder / 'backends'}",
    ], environment


def _unpacked() -> Path:
    if (sys.platform, platform.machine()) not in (("linux", "x86_64"), ("linux", "aarch64")):
        raise ChemScribeError("Triton runs on Linux only")
    python = sysconfig.get_python_version()
    target = cache_folder() / f"{_WHEEL.replace('==', '-')}-python{python}"
    if target.exists():  # Without a lock, so that the cache may be read-only.
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if target.exists():
            return target
        log.info("downloading Triton (55 MB)")
        with publishing(target) as draft:
            pip = [
                sys.executable,
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--no-compile",
                "--only-binary=:all:",
            ]
            done = subprocess.run([*pip, "--target", draft, _WHEEL], capture_output=True, text=True)
            if done.returncode:
                raise ChemScribeError(f"cannot download {_WHEEL}: {done.stderr.strip()}")
            server = draft / "pytriton" / "tritonserver"
            stub = server / "python_backend_stubs" / python / "triton_python_backend_stub"
            if not stub.exists():
                raise ChemScribeError(
                    f"{_WHEEL} has no backend for Python {python}; use 3.11 to 3.13"
                )
            # At the same depth as before, so that it still finds the wheel's libraries.
            stub.rename(server / "backends" / "python" / stub.name)
    return target

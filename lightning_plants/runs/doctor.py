"""`lp.doctor`: whether this machine can run the package, in words that can go into a bug report."""

import contextlib
import getpass
import io
import platform
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lightning_plants.configs import shipped
from lightning_plants.core.errors import first_line, plural, require
from lightning_plants.core.labels import BOXES, IMAGE_CLASS
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.registry import TASKS
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.system.files import cache_folder
from lightning_plants.core.system.threads import cores, with_progress
from lightning_plants.core.version import __version__

_LIBRARIES = "torch", "torchvision", "lightning", "timm", "numpy", "pillow"
_PROBED_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_TRIED = "detect_fast"  # on two ranks, and exported
_DATA = {"sample_scenes": 32, "sample_held_out": 12, "image_size": 64}
_TRAINER = {"max_epochs": 2, "logger": False, "enable_checkpointing": False}
_LOSS_TOLERANCE = 0.05  # between a captured and an eager epoch, in mixed precision
_BENCHMARKS = {
    "detector_training": ["--epochs=4"],
    "classifier_training": ["--epochs=6"],
    "rcnn_training": ["--epochs=3", "--scratch"],
    "mae_training": ["--epochs=4"],
}
_FULL_SECONDS = 570


class _Missing(Exception):
    """Something that a machine can do without."""


def doctor(*, full: bool = False) -> Outcome:
    """Check the devices, video, the hub and the cache, and train each task for a few steps.

    The result names no user, host or path. It is incomplete only if something that is there fails.

    Args:
        full: Also train each config, two ranks where there are two devices, and export; and on a
            GPU, in a clone, run the training benchmarks.
    """
    deadline, checks = time.monotonic() + _FULL_SECONDS, {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        planned = dict(_plan(Path(scratch), full, deadline))
        for name, check in with_progress(planned.items(), "Checking", len(planned)):
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    status, text = "ok", check()
            except _Missing as error:
                status, text = "missing", str(error)
            except Exception as error:  # whatever goes wrong is what the report is for
                status, text = "failed", f"{type(error).__name__}: {first_line(error)}"
            checks[name] = {"status": status, "text": anonymous(text)}
    lines = [f"{own['status']:8}{name:20}{own['text']}" for name, own in checks.items()]
    has_failed = any(own["status"] == "failed" for own in checks.values())
    return Outcome({"checks": checks}, lines, is_complete=not has_failed)


def anonymous(text: str) -> str:
    """A text without paths, and without the names of this user and this host."""
    for folder in (cache_folder(), Path.cwd(), Path.home()):
        text = text.replace(str(folder), "/hidden") if folder.name else text
    text = re.sub(r"""(?<![\w:/.])(?:[A-Za-z]:\\|\\\\|~?/)[^\s'"()]+""", "<path>", text)
    for name in filter(None, (getpass.getuser(), socket.gethostname())):
        text = re.sub(rf"\b{re.escape(name)}\b", "<name>", text)
    return text


def _of_each_task() -> list[str]:
    """The config that is named after each shipped task, or else whose name ends in it."""
    named = [name for name in shipped() if name in TASKS.names()]
    rest = set(TASKS.names()).difference(named)
    return named + [name for name in shipped() if name.rpartition("_")[2] in rest]


def _plan(scratch: Path, full: bool, deadline: float) -> Iterator[tuple[str, Callable[[], str]]]:
    yield from {"versions": _versions, "cpu": _cpu, "gpu": _gpu, "video": _video}.items()
    yield from {"hub": _hub, "cache": _cache}.items()
    for config in shipped() if full else _of_each_task():
        yield config, partial(_training, config, scratch)
    if full:
        yield "two ranks", partial(_two_ranks, scratch)
        yield "export", partial(_export, scratch)
        for row in _BENCHMARKS:
            yield row, partial(_benchmark, row, deadline)


def _versions() -> str:
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    libraries = (f"{name} {version(name)}" for name in _LIBRARIES)
    return ", ".join([system, f"lightning_plants {__version__}", *libraries])


def _cpu() -> str:
    from lightning_plants.core.system import hardware

    device = hardware.chosen_device("cpu")
    free, precision = hardware.free_memory(device), "bf16" if hardware.has_bf16("cpu") else "fp32"
    about = hardware.describe_device(device), plural(cores(), "core"), f"{free / 1e9:.0f} GB free"
    return f"{', '.join(about)}; trains in {precision}"


def _gpu() -> str:
    import torch

    from lightning_plants.core.system import hardware

    if problem := hardware.gpu_problem():
        raise _Missing(f"There is one, but {problem}")
    if torch.backends.mps.is_available():
        return "Apple's GPU, which predicts; --trainer.accelerator mps tries it for training"
    if not torch.cuda.is_available():
        raise _Missing("There is none, so the CPU trains.")
    device = torch.device("cuda")
    free, precision = hardware.free_memory(device), "bf16" if hardware.has_bf16("cuda") else "fp16"
    name = f"{torch.cuda.device_count()} x {hardware.describe_device(device)}"
    return f"{name}, CUDA {torch.version.cuda}, {free / 1e9:.0f} GB free; trains in {precision}"


def _video() -> str:
    from lightning_plants.core.errors import UserError
    from lightning_plants.inference.video import libraries

    try:
        return f"OpenCV {libraries()[1].__version__}"
    except UserError as error:
        raise _Missing(error) from error


def _hub() -> str:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(_PROBED_MODEL, "model.safetensors"), timeout=5)
    except Exception as error:  # of its HTTP library, whichever that is
        cause = type(error).__name__
        raise _Missing(f"It cannot be reached ({cause}), so only cached weights load.") from error
    return "Published weights can be downloaded."


def _cache() -> str:
    (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder):
        return f"writable, {shutil.disk_usage(folder).free / 1e9:.0f} GB free"


def _fit(config: str, out: Path, captures: bool = True, **trainer: Any) -> list[dict[str, float]]:
    from lightning_plants.runs.fit import fit

    fit(config, out=out, model={"capture": captures}, data=_DATA, trainer=_TRAINER | trainer)
    return RunFolder(out).history_rows()


def _training(config: str, scratch: Path) -> str:
    """Two short epochs; on a GPU captured and eagerly, which must give the same loss."""
    from lightning_plants.core.system.hardware import default_device

    first, *_, last = _fit(config, scratch / config)
    rate = f"{last['train/images_per_second']:.0f} images a second"
    if default_device().type != "cuda":
        return f"{rate}, at {_DATA['image_size']} px"
    eager_first, *_, eager_last = _fit(config, scratch / f"{config}-eager", captures=False)
    loss, eager_loss = first["train/loss"], eager_first["train/loss"]
    require(
        abs(loss - eager_loss) <= _LOSS_TOLERANCE * abs(eager_loss),
        f"The captured loss is {loss:.4g}, and the eager one {eager_loss:.4g}.",
    )
    return f"{rate} captured, {eager_last['train/images_per_second']:.0f} eagerly; the losses agree"


def _python(*arguments: Any, seconds: float, folder: Path | None = None) -> list[str]:
    """The lines that a module prints. Its last one is raised if it fails."""
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=seconds)
    require(not done.returncode, (done.stdout + done.stderr).strip().rpartition("\n")[2])
    return done.stdout.splitlines()


def _two_ranks(scratch: Path) -> str:
    import torch

    from lightning_plants.core.system.hardware import default_device

    on_gpu = default_device().type == "cuda"
    if (torch.cuda.device_count() if on_gpu else cores()) < 2:
        raise _Missing("There is only one device.")
    sections = {"data": _DATA, "trainer": _TRAINER | {"devices": 2}}
    options = [f"--{name}.{k}={v}" for name, own in sections.items() for k, v in own.items()]
    out = f"--out={scratch / 'ranks'}"
    _python("lightning_plants", "fit", "-c", _TRIED, out, *options, seconds=240)
    return f"DDP trains and ends on two {'GPUs' if on_gpu else 'CPU cores'}."


def _export(scratch: Path) -> str:
    from importlib.util import find_spec

    from lightning_plants.runs.export import export

    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise _Missing("The export extra is not installed.")
    export(scratch / _TRIED)
    return "The ONNX file agrees with its model."


def _benchmark(row: str, deadline: float) -> str:
    from lightning_plants.core.system.hardware import default_device
    from lightning_plants.datamodules.synthetic.sample import sample_folder

    clone = Path(__file__).parents[2]
    if default_device().type != "cuda" or not (clone / "benchmarks").is_dir():
        raise _Missing("It needs a GPU, and a clone with the bench extra.")
    root = sample_folder(256, labels=IMAGE_CLASS if row == "classifier_training" else BOXES)
    try:
        options = row, root, "--repeats=1", *_BENCHMARKS[row]
        lines = _python("benchmarks", *options, seconds=deadline - time.monotonic(), folder=clone)
    except subprocess.TimeoutExpired as error:
        raise _Missing("Its time ran out.") from error
    return " ".join(line for line in lines if ": ours " in line and "GMACs" not in line)

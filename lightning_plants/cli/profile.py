"""`lightning profile`."""

import json
from typing import TYPE_CHECKING, Any

from lightning_plants.cli.fit import config_parser, read_settings
from lightning_plants.core.errors import UserError, require

if TYPE_CHECKING:
    from lightning_plants.models.model import Model
    from lightning_plants.runs.training.settings import Settings

_SETTING = """{classes} classes, {image_size} px
Medians of {images} single images: {device}, {threads} threads, float32"""
_UNTRAINED_THRESHOLD = 0.75  # which no score of an untrained head reaches


def main(args: list[str]) -> None:
    parser = config_parser("profile", None)
    parser.usage = "%(prog)s (-c CONFIG [settings] | MODEL) [options]"
    parser.add_argument("--classes", type=int, metavar="K", help="by default, those of the data")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, all cores")
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), help="by default, a GPU if there is one"
    )
    parser.add_argument("--images", type=int, default=25, metavar="N", help="to time (default: 25)")
    about = "a model's known speed on your edge device, and its GMACs (default: a Jetson Nano's)"
    parser.add_argument("--edge", type=float, nargs=2, metavar=("FPS", "GMACS"), help=about)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    own, rest = parser.parse_known_args(args)
    numbers = {"classes": own.classes, "threads": own.threads, "images": own.images}
    for name, value in (numbers | {"edge": own.edge and min(own.edge)}).items():
        require(value is None or value > 0, f"--{name} is {value}. Give more than 0.")

    if own.config or own.help or not rest:
        if (settings := read_settings(parser, own, rest, full_size=True)) is None:
            return
        model, photos = _untrained(settings, own.classes)
    elif len(rest) > 1:
        raise UserError(f"A trained model takes no settings, such as {rest[1]}. Give -c CONFIG.")
    else:
        from lightning_plants.models.file import load_model

        model, photos = load_model(rest[0]), []
    result = _measure(model, photos, own)
    if own.json:
        print(json.dumps(result))
    else:
        _print(model, result, own.edge is None)


def _untrained(settings: "Settings", classes: int | None) -> tuple["Model", list[Any]]:
    """Speed does not depend on the weights, so none are fetched."""
    task, data = settings.model, settings.datamodule
    data.set_task(task.kind)
    names, photos = [], []
    if data.root:
        names, photos = data.reader.dataset.class_names, data.reader.usable
    count = classes or len(names) or data.sample_classes
    model = task.model_class(task.architecture, list(map(str, range(count))), data.preprocessing)
    model.threshold = _UNTRAINED_THRESHOLD
    return model, photos


def _measure(model: "Model", samples: list[Any], own: Any) -> dict[str, Any]:
    import torch

    from lightning_plants.core.system.hardware import default_device, keep_freed_memory
    from lightning_plants.datamodules.synthetic.scenes import draw_scene
    from lightning_plants.inference import profiling

    device = torch.device(own.device or default_device())
    require(device.type == "cpu" or torch.cuda.is_available(), "There is no GPU. Use --device cpu.")
    keep_freed_memory()
    torch.set_num_threads(own.threads or torch.get_num_threads())
    photos = [
        samples[i * len(samples) // own.images].source()
        if samples
        else draw_scene(i).image.resize((640, 480))
        for i in range(own.images)
    ]
    result = profiling.profile(model, photos, device)
    reference = own.edge or (profiling.JETSON_NANO_FPS, profiling.JETSON_NANO_GMACS)
    estimate = profiling.edge_estimate(result["macs"], *reference)
    return result | {"classes": len(model.class_names), "edge_fps_estimate": round(estimate, 2)}


def _print(model: "Model", result: dict[str, Any], on_jetson: bool) -> None:
    parts, enhancer = model.architecture, model.preprocessing.enhancer
    device = "a Jetson Nano" if on_jetson else "your edge device"
    estimate = result["edge_fps_estimate"]
    lines = {
        "Parameters": f"{result['parameters']:,}",
        "MACs": f"{result['macs'] / 1e9:.3f} G",
        "Preprocessing": f"{result['preprocess_ms']:.2f} ms",
        "Enhancer": f"{result['enhancer_ms']:.2f} ms ({enhancer})" if enhancer else "none",
        "Model": f"{result['latency_ms']:.2f} ms",
        "In all": f"{result['fps']:.2f} FPS",
        "Peak memory": f"{result['peak_memory_mb']:,} MB",
        "Estimate": f"{estimate:.3g} FPS on {device}, from MACs alone; not measured",
    }
    print(f"{parts.backbone}, {parts.head} head, " + _SETTING.format_map(result))
    print("\n".join(f"  {title:15}{value}" for title, value in lines.items()))

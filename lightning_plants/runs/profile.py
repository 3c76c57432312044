"""`lp.profile`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lightning_plants.configs import shipped
from lightning_plants.core.errors import require
from lightning_plants.core.messages import spelling
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.runs.training.request import Configs, Request

if TYPE_CHECKING:
    from lightning_plants.models.model import Model

_SETTING = """{classes} classes, {image_size} px
Medians of {images} single images: {device}, {threads} threads, float32"""
_UNTRAINED_THRESHOLD = 0.75  # which no score of an untrained head reaches


@spelling("dicts")
def profile(
    source: PathLike | None = None,
    root: PathLike | None = None,
    *,
    config: Configs = (),
    classes: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    images: int = 25,
    edge: Sequence[float] | None = None,
    **settings: Any,
) -> Outcome:
    """Measure a model's parameters, MACs, latency and memory.

    Args:
        source: A run or a model file; or a config, for its untrained model.
        root: With a config, the folder whose classes and photos are used.
        config: Several configs, in the place of `source`.
        classes: With a config, how many; by default those of the data.
        threads: By default all cores.
        device: By default a GPU if there is one.
        images: How many are timed.
        edge: A model's known FPS on your edge device, and its GMACs; by default a Jetson Nano's.
        settings: With a config, `model`, `data` and `dataset` as for `fit`.
    """
    numbers = {"classes": classes, "threads": threads, "images": images, "edge": edge and min(edge)}
    for name, value in numbers.items():
        require(value is None or value > 0, f"--{name} is {value}. Give more than 0.")  # type: ignore[operator]
    samples: list[Sample] = []
    if source is not None and not _is_config(source):
        require(
            not (root or config or any(settings.values())),
            "A trained model takes no settings. Give a config in its place.",
        )
        from lightning_plants.models.file import load_model

        model = load_model(source)
    else:
        model, samples = _untrained(Request.of(source or config, root, **settings), classes)

    import torch

    from lightning_plants.core.system.hardware import chosen_device, keep_freed_memory
    from lightning_plants.datamodules.synthetic.scenes import draw_scene
    from lightning_plants.inference import profiling

    keep_freed_memory()
    photos = [
        samples[i * len(samples) // images].source()
        if samples
        else draw_scene(i).image.resize((640, 480))
        for i in range(images)
    ]
    usual_threads = torch.get_num_threads()
    torch.set_num_threads(threads or usual_threads)
    try:
        result = profiling.profile(model, photos, chosen_device(device))
    finally:
        torch.set_num_threads(usual_threads)
    reference = edge or (profiling.JETSON_NANO_FPS, profiling.JETSON_NANO_GMACS)
    estimate = round(profiling.edge_estimate(result["macs"], *reference), 2)
    result |= {"classes": len(model.class_names), "edge_fps_estimate": estimate}
    return Outcome(result, _lines(model, result, "your edge device" if edge else "a Jetson Nano"))


def _is_config(source: PathLike) -> bool:
    path = as_path(source)
    return path.suffix in (".yaml", ".yml") or (str(path) in shipped() and not path.exists())


def _untrained(request: Request, classes: int | None) -> tuple[Model, list[Sample]]:
    """A config's model and photos. Speed does not depend on the weights, so none are fetched."""
    from lightning_plants.datamodules.synthetic.sample import sample_num_classes

    settings = request.settings(full_size=True)
    blueprint, data = settings.model.blueprint, settings.datamodule
    data.prepare_for(blueprint.task)
    names, samples = (data.class_names, data.reader.usable) if data.root else ([], [])
    count = classes or len(names) or sample_num_classes(blueprint.task.labels, data.sample)
    model = blueprint.model_class(
        blueprint.architecture, list(map(str, range(count))), data.preprocessing
    )
    model.threshold = _UNTRAINED_THRESHOLD
    return model, samples


def _lines(model: Model, result: Mapping[str, Any], edge_device: str) -> list[str]:
    parts, enhancer = model.architecture, model.preprocessing.enhancer
    estimate = result["edge_fps_estimate"]
    figures = {
        "Parameters": f"{result['parameters']:,}",
        "MACs": f"{result['macs'] / 1e9:.3f} G",
        "Preprocessing": f"{result['preprocess_ms']:.2f} ms",
        "Enhancer": f"{result['enhancer_ms']:.2f} ms ({enhancer})" if enhancer else "none",
        "Model": f"{result['latency_ms']:.2f} ms",
        "In all": f"{result['fps']:.2f} FPS",
        "Peak memory": f"{result['peak_memory_mb']:,} MB",
        "Estimate": f"{estimate:.3g} FPS on {edge_device}, from MACs alone; not measured",
    }
    heading = f"{parts.backbone}, {parts.head} head, " + _SETTING.format_map(result)
    return [heading, *(f"  {title:15}{value}" for title, value in figures.items())]

"""A model's size and speed, and a paragraph for a paper's methods."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lightning_plants.core.errors import comma_list, plural
from lightning_plants.core.labels import IMAGE_VALUE
from lightning_plants.core.samples import SPLITS, evenly
from lightning_plants.core.system.files import MODEL_FILE
from lightning_plants.core.system.hardware import describe_device, device_of
from lightning_plants.core.value_range import described
from lightning_plants.core.version import __version__
from lightning_plants.inference.profiling import profile
from lightning_plants.reports.blocks import Block, Table, Text
from lightning_plants.reports.citations import cited
from lightning_plants.reports.subject import SPLIT_NAMES, Subject, Training

_TIMED, _SECONDS = 25, 1.5
_PRECISIONS = {"32-true": "float32", "bf16-mixed": "mixed bfloat16", "16-mixed": "mixed float16"}
_OPTIMIZERS = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD", "rmsprop": "RMSprop"}


def speed_of(model: Any, photos: Sequence[Any]) -> dict[str, Any]:
    """A short profile, on the model's own device."""
    return profile(model, evenly(photos, _TIMED), device_of(model), _SECONDS)


def size_and_speed(subject: Subject) -> Iterator[Block]:
    model = subject.model
    speed = speed_of(model, [s.source() for s in evenly(subject.inspected.samples, _TIMED)])
    titles = {"parameters": "parameters", "macs": "MACs", "preprocess_ms": "decoding, ms"}
    titles |= {"enhancer_ms": "enhancer, ms"} if model.preprocessing.enhancer else {}
    titles |= {"latency_ms": "model, ms", "fps": "FPS"}
    caption = (
        f"One {model.preprocessing.image_size} px input at a time in float32, on "
        f"{describe_device(device_of(model))}: medians of {plural(speed['images'], 'image')}."
    )
    yield Table("speed", caption, list(titles.values()), [[speed.get(key) for key in titles]])


def methods(subject: Subject) -> Iterator[Block]:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "lightning", "timm"))
    libraries += f", Python {platform.python_version()}"
    software = f"Software: lightning_plants {__version__}, {libraries}."
    parts = _data(subject), _model(subject), _recipe(subject), _scoring(subject), software
    yield Text(" ".join(filter(None, parts)))


def _data(subject: Subject) -> str:
    dataset, names = subject.dataset, subject.model.class_names
    counts = [
        f"{len(samples):,} {SPLIT_NAMES[s]}" for s in SPLITS if (samples := dataset.subset(s))
    ]
    source = "a synthetic sample" if subject.is_synthetic else f"the folder {dataset.root.name}"
    if subject.task.labels == IMAGE_VALUE:
        classes = f", each with its {names[0]}"
    elif names:
        noun = "class" if len(names) == 1 else "classes"
        classes = f", of {len(names):,} {noun} ({comma_list(names, 8)})"
    else:
        classes = ""
    text = f"The data were {_listed(counts)} images from {source}{classes}."
    if subject.training:
        text += f" {dataset.split_method}"
        if any(sample.group for sample in dataset.samples):
            text += f" Related images were {dataset.grouping}."
    return text


def _model(subject: Subject) -> str:
    model, training = subject.model, subject.training
    parts, preprocessing = model.architecture, model.preprocessing
    pieces = [f"the backbone {cited(parts.backbone)}"]
    if parts.neck:
        pieces.append(f"the neck {cited(parts.neck)}")
    pieces.append(f"the head {cited(parts.head)}")
    fitted = (
        "stretched" if preprocessing.stretch else "cropped" if preprocessing.crop else "letterboxed"
    )
    images = f"Tiles of {preprocessing.tile} px" if preprocessing.tile else "Images"
    enhanced = f", and enhanced by {preprocessing.enhancer}" if preprocessing.enhancer else ""
    size = preprocessing.image_size
    sentences = [f"The model had {_listed(pieces)}.", _origin(training.weights) if training else ""]
    if preprocessing.value_range:
        sentences.append(f"Pixel values were scaled from {described(preprocessing.value_range)}.")
    sentences.append(f"{images} were {fitted} to {size} px{enhanced}.")
    return " ".join(filter(None, sentences))


def _origin(weights: str) -> str:
    """A sentence on the starting weights, from the line that the console shows."""
    parts, _, path = weights.partition(" from ")
    if path:
        run = Path(path).parent if path.endswith(MODEL_FILE) else Path(path)
        return f"It started with the {parts} of {run.name}."
    starts = {"pretrained": "its published weights", "from scratch": "random weights"}
    return f"The backbone started from {starts[weights]}." if weights in starts else ""


def _recipe(subject: Subject) -> str:
    if not (training := subject.training):
        return ""
    machine = f"on {training.hardware} in {_PRECISIONS.get(training.precision, training.precision)}"
    if not training.best_epoch:
        return (
            f"The backbone stayed frozen, and the head was fitted to its features {machine} by "
            "L2-penalised logistic regression, without augmentation. Further training did not "
            "improve on that on validation, and was discarded."
        )
    config = subject.config
    model, data = (config[key]["init_args"] for key in ("model", "data"))
    optimizer = cited(_OPTIMIZERS.get(str(model["optimizer"]), "a custom optimiser"))
    epochs, planned = len(training.rows), config["trainer"]["max_epochs"] or 0
    length = plural(epochs, "epoch")
    if epochs < planned:
        length += f" of a planned {planned}, as it was stopped early,"
    frozen, monitor = training.frozen_share, model["monitor"] or subject.task.monitor
    score = subject.task.titles([monitor]).get(monitor, monitor)
    weights = "The weights"
    if model["averaging"]:
        weights += f", averaged over about the last {model['averaging']:.0%} of the steps,"
    augmentations = (f"{k.replace('_', ' ')} ({p:.0%})" for k, p in training.augment.probs.items())
    was_probed = training.is_pretrained and model.get("probe_first") is not None
    sentences = [
        "The head started from an L2-penalised logistic regression on the backbone's features."
        if was_probed
        else "",
        f"The model was trained for {length} {machine} by {optimizer}, with "
        f"{_listed(_settings(config, training))}.",
        "The backbone was frozen." if frozen == 1 else "",
        f"The backbone's first layers, with {frozen:.0%} of its parameters, were frozen."
        if 0 < frozen < 1
        else "",
        "Classes were drawn equally often." if data.get("balance") else "",
        f"Augmentation, with the share of the images: {', '.join(augmentations)}."
        if training.augment.probs
        else "No augmentation was used.",
        f"{weights} of epoch {training.best_epoch} had the best validation {score}, and were kept.",
    ]
    return " ".join(filter(None, sentences))


def _settings(config: Mapping[str, Any], training: Training) -> list[str]:
    """The optimiser's settings in words, without those that had no effect."""
    model, data, trainer = (
        config["model"]["init_args"],
        config["data"]["init_args"],
        config["trainer"],
    )
    schedule = model["schedule"]
    schedule = schedule if isinstance(schedule, str) and ":" not in schedule else "custom"
    tunes = training.is_pretrained and training.frozen_share < 1
    windows = f" windows of {data['window']} px" if data.get("window") else ""
    batch_size = data["batch_size"] * trainer["accumulate_grad_batches"]
    phrases = {
        f"a peak learning rate of {model['lr']:g} on a {schedule} schedule": True,
        f"{model['backbone_lr_scale']:g} of that rate for the backbone": tunes
        and model["backbone_lr_scale"] != 1,
        f"a layer decay of {model['layer_decay']:g}": tunes and model["layer_decay"] != 1,
        f"a warm-up over {model['warmup']:.0%} of the steps": model["warmup"]
        and schedule != "custom",
        f"a weight decay of {model['weight_decay']:g}": model["optimizer"] in _OPTIMIZERS,
        f"a label smoothing of {model.get('label_smoothing')}": model.get("label_smoothing"),
        f"gradients clipped at {trainer['gradient_clip_val']}": trainer["gradient_clip_val"],
        f"batches of {batch_size}{windows}": True,
        f"the seed {config['seed_everything']}": True,
    }
    return [phrase for phrase, applies in phrases.items() if applies]


def _scoring(subject: Subject) -> str:
    sentences = [subject.task.method]
    if subject.task.labels.has_objects:
        chosen = ", chosen on validation" if subject.training else ""
        sentences.append(f"That threshold was {subject.model.threshold:g}{chosen}.")
    if getattr(subject.model, "novelty", None):
        sentences.append(
            "In use, a photo is marked unknown if its features are further from the nearest "
            "training photo's, by cosine distance, than those of 96% of photos of known classes."
        )
    if any(evaluation.intervals for evaluation in subject.evaluations.values()):
        sentences.append(
            "95% intervals are from a jackknife over groups of related images, with Student's t, "
            "on Wilson's scale for shares and a logarithmic one for errors."
        )
    return " ".join(sentences)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))

"""A model's size and speed, and a paragraph for a paper's methods."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from lightning_plants import __version__
from lightning_plants.core.errors import comma_list, plural
from lightning_plants.core.labels import IMAGE_VALUE
from lightning_plants.core.samples import SPLITS, evenly
from lightning_plants.core.system.hardware import describe_device, device_of
from lightning_plants.inference.profiling import profile
from lightning_plants.reports.blocks import Block, Table, Text
from lightning_plants.reports.subject import SPLIT_NAMES, Subject

_TIMED, _SECONDS = 25, 1.5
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
        f"{describe_device(device_of(model))}: medians of {speed['images']} images."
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
    return text


def _model(subject: Subject) -> str:
    model, training = subject.model, subject.training
    parts, preprocessing = model.architecture, model.preprocessing
    pieces = [f"the backbone {parts.backbone}" + (f" ({training.weights})" if training else "")]
    if parts.neck:
        pieces.append(f"the neck {parts.neck}")
    pieces.append(f"the head {parts.head}")
    fitted = (
        "stretched" if preprocessing.stretch else "cropped" if preprocessing.crop else "letterboxed"
    )
    images = f"Tiles of {preprocessing.tile} px" if preprocessing.tile else "Images"
    enhanced = f", and enhanced by {preprocessing.enhancer}" if preprocessing.enhancer else ""
    size = preprocessing.image_size
    return f"The model had {_listed(pieces)}. {images} were {fitted} to {size} px{enhanced}."


def _recipe(subject: Subject) -> str:
    if not (training := subject.training):
        return ""
    config = subject.config
    model, data = (config[key]["init_args"] for key in ("model", "data"))
    frozen, schedule = model["freeze"], model["schedule"]
    schedule = schedule if isinstance(schedule, str) and ":" not in schedule else "custom"
    windows = f" windows of {data['window']} px" if data.get("window") else ""
    recipe = [
        f"a peak learning rate of {model['lr']:g} on a {schedule} schedule",
        f"a weight decay of {model['weight_decay']:g}",
        f"batches of {data['batch_size']}{windows}",
        f"the seed {config['seed_everything']}",
    ]
    optimizer = _OPTIMIZERS.get(str(model["optimizer"]), "a custom optimiser")
    epochs, chosen = len(training.rows), training.best_epoch
    kept = f"{'averaged ' if model['averaging'] else ''}weights of epoch {chosen}"
    kept = kept if chosen else "logistic regression on the frozen backbone"
    sentences = [
        f"It was trained for {plural(epochs, 'epoch')} on {training.hardware} by "
        f"{optimizer}, with {_listed(recipe)}.",
        "The backbone was frozen." if frozen == 1 else "",
        f"Augmentation: {', '.join(training.augment.probs).replace('_', ' ') or 'none'}.",
        *(f"{remark}." for remark in training.remarks),
        f"The {kept} scored best on validation, and {'were' if chosen else 'was'} kept.",
        "config.yaml holds every setting.",
    ]
    return " ".join(filter(None, sentences))


def _scoring(subject: Subject) -> str:
    sentences = [subject.task.method]
    if subject.task.labels.has_objects:
        chosen = ", chosen on validation" if subject.training else ""
        sentences.append(f"That threshold was {subject.model.threshold:g}{chosen}.")
    if any(evaluation.intervals for evaluation in subject.evaluations.values()):
        sentences.append(
            "95% intervals are from a jackknife over groups of related images, with Student's t, "
            "on Wilson's scale for shares and a logarithmic one for errors."
        )
    return " ".join(sentences)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))

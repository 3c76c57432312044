"""What a LightningModule knows of its model before it has seen data."""

from collections.abc import Sequence
from dataclasses import replace

from lightning_plants.core.errors import require
from lightning_plants.core.messages import by_caller
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.registry import BACKBONES, Registry
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.system.output_folder import PathLike
from lightning_plants.core.task import Task
from lightning_plants.models.ancestry import Ancestry
from lightning_plants.models.file import ModelFile, import_parts, taken_novelty
from lightning_plants.models.model import Architecture, Model, task_of
from lightning_plants.models.transfer import carry_weights, with_backbone_of, with_head_of


class Blueprint:
    """A model's parts, its task, and the weights that it starts from.

    Args:
        parts: As the user named them, with an empty name where they named none.
        task_class: What the head's task must be an instance of.
        heads: Where the head is looked up.
        default_head: For where neither `parts` nor `weights` gives one.
        pretrained: As for `create_backbone`.
        weights: A run, a model file or a checkpoint to start from.
    """

    def __init__(
        self,
        parts: Architecture,
        task_class: type[Task],
        heads: Registry,
        default_head: str,
        pretrained: bool | str,
        weights: PathLike | None,
    ) -> None:
        require(
            bool(parts.backbone or weights), "Name a --model.backbone, or give --model.weights."
        )
        self.saved = None if weights is None else ModelFile.read(weights)
        self.ancestry = self.saved and Ancestry(self.saved, RunFolder.of_model(self.saved.path))
        if self.saved:
            import_parts({"head": parts.head})
            parts = with_backbone_of(self.saved, parts)
            if not parts.head and isinstance(self.saved.task, task_class):
                parts = with_head_of(self.saved, parts)
        self.architecture = replace(parts, head=parts.head or default_head)
        head = self.architecture.head
        require(bool(head), "Name a --model.head.")
        self.task = task_of(heads.find(head))
        way = by_caller(f"-c {self.task} --model.head {head}", "that task's module")
        require(
            isinstance(self.task, task_class),
            f"The head '{head}' is for the task '{self.task}'. Use {way}, or "
            f"--model.head {default_head}.",
        )
        self.model_class = self.task.model_class() or Model
        self.carried: list[str] = []  # the parts that `weights` has filled
        self._pretrained = False if self.saved else pretrained
        loads_weights = BACKBONES.takes(parts.backbone, "pretrained")
        self.is_pretrained = bool(self.saved or (loads_weights and pretrained))
        if not loads_weights:
            self.origin = "weights as its factory makes them"
        elif isinstance(pretrained, bool):
            self.origin = "pretrained" if pretrained else "from scratch"
        else:
            self.origin = f"weights from {pretrained}"

    def build(self, class_names: Sequence[str], preprocessing: Preprocessing) -> Model:
        """Make a model, with those of the saved weights that fit it."""
        if self.saved:
            trained = self.saved.preprocessing
            preprocessing = replace(preprocessing, mean=trained.mean, std=trained.std)
        model = self.model_class(self.architecture, class_names, preprocessing, self._pretrained)
        if self.saved:
            self.carried = carry_weights(self.saved, model)
            self.origin = f"{' and '.join(self.carried)} from {self.saved.path}"
        return model

    def saved_model(self) -> Model | None:
        """The model in `weights`, whole, if it is of this task and has this head."""
        if not (saved := self.saved) or saved.task_name != self.task.name:
            return None
        model = self.build(saved.class_names, saved.preprocessing)
        model.threshold, model.calibration = saved.threshold, saved.calibration
        model.lineage, model.sizes = saved.lineage, saved.sizes
        model.novelty = taken_novelty(saved.tensors())
        return model if model.architecture == saved.architecture else None

"""Following a user's callback that unfreezes layers during training."""

from typing import TYPE_CHECKING, Any

from lightning.pytorch import Callback, Trainer
from torch import nn

from lightning_plants.core.errors import require

if TYPE_CHECKING:
    from lightning_plants.training.module import PlantModule


class FrozenWatch:
    """Tells when other layers of a model learn than before."""

    def __init__(self, model: nn.Module) -> None:
        self._parameters = list(model.parameters())
        self._norms = [layer for layer in model.modules() if hasattr(layer, "running_mean")]
        self._state = self._read()

    def _read(self) -> list[bool]:
        return [p.requires_grad for p in self._parameters] + [n.training for n in self._norms]

    def has_changed(self) -> bool:
        """Whether that has changed since the last call."""
        before, self._state = self._state, self._read()
        return before != self._state


class Unfreezing(Callback):
    """Adds parameters to the optimiser and its schedule once they require gradients."""

    def __init__(self) -> None:
        self._added: list[list[str]] = []  # the parameters' names, for each unfreezing

    def setup(self, trainer: Trainer, module: PlantModule, stage: str) -> None:
        self._added = []

    def on_fit_start(self, trainer: Trainer, module: PlantModule) -> None:
        """Give a resumed optimiser the groups that it had."""
        for names in self._added:
            self._add(trainer, module, names)
        self._extend_schedules(trainer)
        self._watch = FrozenWatch(module.model)

    def on_train_batch_start(self, trainer: Trainer, module: PlantModule, *_: Any) -> None:
        if not self._watch.has_changed():
            return
        known = {p for group in trainer.optimizers[0].param_groups for p in group["params"]}
        parameters = module.model.named_parameters()
        if names := [name for name, p in parameters if p.requires_grad and p not in known]:
            require(
                trainer.world_size == 1,
                "Layers cannot be unfrozen in a run on several devices, which would not share "
                "their gradients. Start a second run from this one's --model.weights.",
            )
            self._add(trainer, module, names)
            self._added.append(names)
        self._extend_schedules(trainer)

    @staticmethod
    def _add(trainer: Trainer, module: PlantModule, names: list[str]) -> None:
        parameters = [module.model.get_parameter(name).requires_grad_() for name in names]
        module.optimizer_recipe.extend(trainer.optimizers[0], module.model, parameters)
        if module.data and any(p.requires_grad for p in module.model.encoder.parameters()):
            module.data.features.clear()  # a probe's, which no longer hold

    @staticmethod
    def _extend_schedules(trainer: Trainer) -> None:
        """A scheduler keeps a list with an entry for each parameter group."""
        for config in trainer.lr_scheduler_configs:
            scheduler: Any = config.scheduler
            groups = scheduler.optimizer.param_groups
            for group in groups[len(getattr(scheduler, "base_lrs", groups)) :]:
                scheduler.base_lrs.append(group.setdefault("initial_lr", group["lr"]))
                if hasattr(scheduler, "lr_lambdas"):
                    scheduler.lr_lambdas.append(scheduler.lr_lambdas[0])

    def state_dict(self) -> dict[str, Any]:
        return {"added": self._added} if self._added else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added = state["added"]

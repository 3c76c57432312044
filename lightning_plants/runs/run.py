"""A run, as Python sees it."""

from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

from lightning_plants.core.errors import require
from lightning_plants.core.run_folder import CONFIG, MODEL, RunFolder
from lightning_plants.core.system.output_folder import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from lightning_plants.inference.predictor import Predictor


class Run(RunFolder):
    """A training run: its scores, its history and its model. It serves wherever a model does.

    Args:
        path: The run's folder.
        parts: `backbone`, `neck` or `head` as `module:factory`, for parts of your own.
    """

    def __init__(self, path: PathLike, **parts: str | None) -> None:
        super().__init__(path)
        require(
            self.has(CONFIG) or self.has(MODEL), f"{self.path} is not a run: it has no {CONFIG}."
        )
        self.user_parts = parts

    @cached_property
    def model(self) -> Predictor:
        """The saved model, as `lp.load` opens it."""
        from lightning_plants.inference.predictor import load

        return load(self)

    @property
    def history(self) -> pd.DataFrame:
        """A row of losses, scores and speed for each epoch: `metrics.csv`."""
        import pandas as pd

        rows = self.history_rows()
        return pd.DataFrame(rows).astype({"epoch": int} if rows else {})

    @property
    def scores(self) -> pd.DataFrame:
        """The saved model's main scores with their 95% intervals, by split and score."""
        import pandas as pd

        from lightning_plants.models.file import ModelFile

        metrics, task = self.metrics, ModelFile.read(self).task
        intervals = metrics.get("intervals", {})
        rows = [
            (split, name, metrics[split][name], *intervals.get(split, {}).get(name, [None] * 2))
            for split in ("val", "test")
            for name in task.titles(metrics.get(split, {}))
        ]
        table = pd.DataFrame(rows, columns=["split", "score", "value", "low", "high"])
        return table.set_index(["split", "score"]).astype(float)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        title = f"<p>Run <code>{escape(str(self.path))}</code>"
        if not self.is_finished:
            return f"{title}, unfinished after {len(self.history_rows())} epochs</p>"
        return f"{title}</p>{self.scores.to_html(float_format='{:.3f}'.format, na_rep='')}"

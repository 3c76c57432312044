"""The shipped recipes, one YAML file each, and under sweeps/ the papers' ablations."""

from pathlib import Path


def shipped(folder: str = "") -> dict[str, Path]:
    """Their files, by name."""
    return {path.stem: path for path in sorted((Path(__file__).parent / folder).glob("*.yaml"))}

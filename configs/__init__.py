"""The shipped recipes, one YAML file each."""

from pathlib import Path


def shipped() -> dict[str, Path]:
    """Their files, by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}

"""What a page is made of. A block's `name` is that of its files under figures/ or tables/."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image


class Text(NamedTuple):
    text: str
    is_warning: bool = False


class Card(NamedTuple):
    title: str
    value: float
    interval: tuple[float, float] | None


class Cards(NamedTuple):
    title: str
    about: str
    cards: Sequence[Card]


class Table(NamedTuple):
    name: str
    caption: str
    titles: Sequence[str]
    rows: Sequence[Sequence[object]]
    is_shown: bool = True  # or only saved


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


class Item(NamedTuple):
    """Pictures that stand side by side, each under its title."""

    pictures: Mapping[str, Image.Image]
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    name: str
    caption: str
    items: Sequence[Item]
    columns: int = 1  # of items
    legend: Mapping[str, str] = field(default_factory=dict)  # colours, by what they stand for


Block = Text | Cards | Table | Plot | Gallery
Sections = Mapping[str, Sequence[Callable[[], Iterable[Block]]]]  # by title, what fills each

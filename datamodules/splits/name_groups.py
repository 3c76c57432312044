"""Groups that images' names show. A shared prefix is only a candidate."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from lightning_plants.core.errors import UserError
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import parent, stem
from lightning_plants.datamodules.formats.layout import place_without_split, split_named

Groups = dict[str, list[int]]  # places in the list of samples, by the group's name

_ROBOFLOW = re.compile(
    r"(.+?)(_(?:jpe?g|png|bmp|tiff?|webp|heic))?\.rf\.[0-9a-z]{16,}", re.IGNORECASE
)
_NUMBERED = re.compile(r"(.+?)[_-](?:(?:tile|patch|crop|frame|row|col|[frcxy])_?)?(\d+)")
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})\D{0,2}")
_DATE = re.compile(r"20\d\d-?[01]\d-?[0-3]\d$")
_COUNTER_WORDS = re.compile(
    r"\d*(img|imgp|image|images|dsc[a-z]?|dji|pxl|mvimg|gopr|pic|picture|photo|frame|scan|sample|tile)"
    r"|cam(era)?\d*"
)


def by_pattern(names: Sequence[str], pattern: str, flag: str = "--data.group_by") -> Groups:
    """Group by what a regex matches in each path: its capture groups, or else the whole match."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UserError(f"{flag} '{pattern}' is not a valid regex: {error}.") from error
    groups: Groups = defaultdict(list)
    for place, name in enumerate(names):
        text = name if "/" in pattern.replace("[^/]", "") else name.rpartition("/")[2]
        if match := compiled.search(text) or compiled.search(name):
            groups["_".join(filter(None, match.groups())) or match[0]].append(place)
    if not groups:
        raise UserError(
            f"{flag} '{pattern}' matches no image, such as {names[0]}. Give one like 'plot\\d+'."
        )
    return groups


def _original(sample: Sample) -> str:
    """The stem that an image had before Roboflow renamed it."""
    renamed = _ROBOFLOW.fullmatch(stem(sample.name))
    return renamed[1] if renamed else stem(sample.name)


def home_of(sample: Sample) -> str:
    """An image's folder, without the parts that name a split or a kind of file."""
    return place_without_split(parent(sample.name))


def roboflow_copies(samples: Sequence[Sample]) -> Groups:
    """Group the augmented copies that Roboflow made of each photo."""
    groups: Groups = defaultdict(list)
    for place, sample in enumerate(samples):
        if (original := _original(sample)) != stem(sample.name):
            groups[home_of(sample) + original].append(place)
    return groups


def numbered_runs(samples: Sequence[Sample]) -> Groups:
    """The images whose names differ in their last number alone, in its order."""
    runs = defaultdict(list)
    for place, sample in enumerate(samples):
        if match := _LAST_NUMBER.fullmatch(_original(sample)):
            runs[home_of(sample) + match[1].rstrip("_- ")].append((int(match[2]), place))
    return {name: [place for _, place in sorted(run)] for name, run in runs.items() if len(run) > 1}


def may_name_a_clip(name: str) -> bool:
    """Whether the name of a numbered run says more than a camera's counter does."""
    word = _letters(name.rpartition("/")[2])
    return word == "frame" or bool(word and not _COUNTER_WORDS.fullmatch(word))


def derived_names(samples: Sequence[Sample]) -> list[tuple[int, int]]:
    """Pairs of an image and one that is named after it, as `a_flip`, `a (1)` or `aug_a`."""
    place_of = {(home_of(sample), stem(sample.name)): i for i, sample in enumerate(samples)}
    pairs = []
    for (home, name), place in place_of.items():
        breaks = list(re.finditer(r"[_ (.-]+", name))
        parts = [name[: b.start()] for b in reversed(breaks)] + [name[b.end() :] for b in breaks]
        pairs += [(place_of[home, part], place) for part in parts if (home, part) in place_of][:1]
    return pairs


def tiles(samples: Sequence[Sample], class_names: Sequence[str], least_signs: int = 2) -> Groups:
    """Group what may be tiles by their photograph: `<photograph>_<n>` or `_<row>_<column>`.

    The signs are a digit in the photograph's name, unpadded numbers, and square images.
    """
    no_photos = {_letters(name) for name in class_names}
    totals = Counter(label for sample in samples for label in sample.classes)
    stems = [(home_of(s), _original(s), [place]) for place, s in enumerate(samples)]

    def is_photograph(prefix: str, numbers: list[str], places: list[int]) -> bool:
        group, word = [samples[place] for place in places], _letters(prefix)
        if word in no_photos or _COUNTER_WORDS.fullmatch(word) or split_named(prefix, False):
            return False
        if _DATE.search(prefix) and all(len(number) in (6, 9) for number in numbers):
            return False  # a phone's date and time
        first = group[0].classes
        one_class = len(totals) > 1 and len(first) == 1 and all(s.classes == first for s in group)
        if one_class and len(group) > 0.8 * totals[min(first)]:
            return False  # the prefix is just another name for that class
        sizes = Counter(sample.size for sample in group)
        width, height = sizes.most_common(1)[0][0]
        # Cameras pad their counters and times; tiles count from 0 or 1, or are pixel offsets.
        is_counter = any(len(n) > 5 or (len(n) > 1 and n[0] == "0") for n in numbers)
        counts_tiles = not is_counter and min(map(int, numbers)) < 1000
        signs = any(map(str.isdigit, prefix)), counts_tiles, width == height
        return len(sizes) <= 4 and sum(signs) >= least_signs  # tiles at the edges may be smaller

    groups: Groups = {}
    for is_row in (False, True):
        candidates: dict[tuple[str, str], list[tuple[str, list[int]]]] = defaultdict(list)
        for home, name, places in stems:
            if numbered := _NUMBERED.fullmatch(name):
                candidates[home, numbered[1]].append((numbered[2], places))
        stems = []
        for (home, prefix), members in candidates.items():
            numbers, places = [n for n, _ in members], [p for _, part in members for p in part]
            # Rows start at the top, and belong to a photograph with a number of its own.
            if is_row and (min(map(int, numbers)) > 1 or not any(map(str.isdigit, prefix))):
                continue
            if len(places) < len(samples) and is_photograph(prefix, numbers, places):
                groups[home + prefix] = places
                stems.append((home, prefix, places))
        # Prefixes with no digit count only if there are three or more; fewer are a camera's.
        worded = [home + prefix for home, prefix, _ in stems if not any(map(str.isdigit, prefix))]
        for name in worded if len(worded) < 3 else ():
            del groups[name]
    return groups


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()

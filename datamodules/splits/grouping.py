"""Keeping related images on one side of a split, and copies of held-out images out of training."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from itertools import chain, pairwise

import numpy as np

from lightning_plants.core.images import capture_time
from lightning_plants.core.samples import EXCLUDED, Dataset, Sample
from lightning_plants.datamodules.formats.layout import in_number_order
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.splits import name_groups
from lightning_plants.datamodules.splits.clusters import Clusters
from lightning_plants.datamodules.splits.name_groups import Groups
from lightning_plants.datamodules.splits.thumbnails import ThumbnailIndex

_LONGEST_WHOLE, _BLOCKS = 20, 10  # frames of a time lapse that is never cut; blocks of a longer one
_CLEAR, _TOO_FEW = 3.5, 24  # standard errors above chance; images that cannot show that many
_HARMLESS = 0.05  # of the set: a split loses nothing by keeping so small a group whole


def find_groups(
    source: Source, dataset: Dataset, samples: Sequence[Sample], thumbnails: ThumbnailIndex
) -> list[tuple[Sample, Sample]]:
    """Set the samples' groups and what the data set says of them. Returns the pairs of copies."""
    are_blocks = all(sample.block for sample in samples)  # of a mosaic, each a group of its own
    pattern = source.options.group_by or ("none" if are_blocks else None)
    runs, derived = name_groups.numbered_runs(samples), name_groups.derived_names(samples)
    by_name = [*(pair for run in runs.values() for pair in pairwise(run)), *derived]
    copy_pairs, view_pairs = (pairs.tolist() for pairs in thumbnails.alike(samples, by_name))
    by_content, copies = Clusters([*copy_pairs, *view_pairs]), Clusters(copy_pairs).sets()

    fixed: dict[str, Groups] = {}  # which are never cut
    loose = {
        "sets of duplicates": copies,
        "sets of views of one scene": Clusters(view_pairs).sets(),
    }
    if pattern != "none":
        fixed["photos that Roboflow copied"] = name_groups.roboflow_copies(samples)
        if 3 * sum(by_content.are_joined(*pair) for pair in derived) >= len(derived):
            loose["photos with copies that are named after them"] = Clusters(derived).sets()
    if pattern is None:
        clips = {name: run for name, run in runs.items() if _is_clip(name, run, by_content)}
        loose["clips"] = list(clips.values())
        parts = _parts_of_photographs(samples, dataset.class_names, thumbnails)
        fixed["photographs cut into tiles, or series"] = {
            name: places for name, places in parts.items() if name not in clips
        }
    elif pattern != "none":
        matched = name_groups.by_pattern([sample.name for sample in samples], pattern)
        fixed[f"groups by '{pattern}'"] = matched
        for place in sorted(set(range(len(samples))).difference(*matched.values())):
            source.warn(
                "Images that --data.group_by does not match stand alone", samples[place].name
            )
    kinds = {kind: Clusters(groups.values()).sets() for kind, groups in fixed.items()}
    units = Clusters(chain(*kinds.values()))
    titles = {p: title for groups in fixed.values() for title, ps in groups.items() for p in ps}
    sizes, kinds = Counter(sample.label for sample in samples), kinds | loose
    for sample in samples:
        sample.group = None
    for members in Clusters(chain(*kinds.values())).sets():
        blocks = [members]
        if _is_time_lapse([samples[place] for place in members], sizes):
            blocks = _blocks_of_time(samples, members, units)
        if len(blocks) > 1:
            source.warn(
                "One scene fills most of the set or of a class, so it was split in blocks of "
                "time. Scores on it will flatter; --data.group_by can hold out days or plants",
                f"{len(members)} like {samples[members[0]].name}",
            )
        for block in blocks:
            for place in block:
                samples[place].group = titles.get(block[0], samples[block[0]].name)
    summaries = [
        f"{len(sets)} {kind} ({sum(map(len, sets))} images)" for kind, sets in kinds.items() if sets
    ]
    dataset.grouping = ", ".join(summaries) or "none found; each image stands alone"
    dataset.duplicates = [[samples[place].name for place in cluster] for cluster in copies]
    pairs = [(samples[a], samples[b]) for a, b in copy_pairs]
    for a, b in pairs:
        if a.label != b.label:
            source.warn("Copies of one picture have different classes", f"{a.name} = {b.name}")
        if {a.split, b.split} == {"val", "test"}:
            source.warn("Pictures are in both validation and test", f"{a.name} = {b.name}")
    return pairs


def _is_clip(name: str, run: list[int], by_content: Clusters) -> bool:
    """Whether most numbered images match the next. A camera's counter has bursts, and is none."""
    joined = sum(by_content.are_joined(a, b) for a, b in pairwise(run))
    return len(run) > 2 and 2 * joined >= len(run) and name_groups.may_name_a_clip(name)


def _parts_of_photographs(
    samples: Sequence[Sample], class_names: Sequence[str], thumbnails: ThumbnailIndex
) -> Groups:
    """The groups that names suggest, if their images do look more alike than those of others."""
    from scipy.spatial import KDTree

    for least_signs in (2, 1):
        groups = name_groups.tiles(samples, class_names, least_signs)
        group_of = {place: name for name, places in groups.items() for place in places}
        strata = defaultdict(list)  # so that a name for a class, or for a folder, proves nothing
        for place in group_of:
            strata[name_groups.home_of(samples[place]), *sorted(samples[place].classes)].append(
                place
            )
        excess = variance = 0.0
        for places in (places for places in strata.values() if len(places) > 2):
            looks = thumbnails.looks([samples[place] for place in places])
            nearest = KDTree(looks).query(looks, 2, eps=1)[1][:, 1]
            names = np.array([group_of[place] for place in places])
            _, inverse, counts = np.unique(names, return_inverse=True, return_counts=True)
            chance = (counts[inverse] - 1) / (len(places) - 1)
            excess += ((names[nearest] == names) - chance).sum()
            variance += 2 * (chance * (1 - chance)).sum()  # neighbours are often mutual
        is_clear = excess > max(_CLEAR * variance**0.5, 0.1 * len(group_of))
        are_small = all(len(places) <= _HARMLESS * len(samples) for places in groups.values())
        if is_clear or (least_signs == 2 and groups and (are_small or len(group_of) < _TOO_FEW)):
            return groups
    return {}


def _is_time_lapse(cluster: Sequence[Sample], sizes: Counter[int | None]) -> bool:
    """Whether a cluster is long, and holds over half of all images or of those of a class."""
    counts = Counter(sample.label for sample in cluster)
    return any(n > _LONGEST_WHOLE and 2 * n > sizes[label] for label, n in counts.items())


def _blocks_of_time(
    samples: Sequence[Sample], members: list[int], units: Clusters
) -> list[list[int]]:
    """Cut a cluster by class, and then by the camera's clock or the names, with `units` whole."""
    times = {place: capture_time(samples[place].source()) for place in members}
    is_timed = all(times.values())

    def order(place: int) -> tuple[object, ...]:
        return is_timed and times[place], in_number_order(samples[place].name)

    sizes = Counter(samples[place].label for place in members)
    seen: Counter[int | None] = Counter()
    block_of: dict[int, tuple[int | None, int]] = {}
    blocks = defaultdict(list)
    for place in sorted(members, key=order):
        label = samples[place].label
        block = block_of.setdefault(
            units.find(place), (label, _BLOCKS * seen[label] // sizes[label])
        )
        blocks[block].append(place)
        seen[label] += 1
    return list(blocks.values())


def keep_copies_out_of_training(
    source: Source, pairs: Sequence[tuple[Sample, Sample]], spared: Container[str] = ()
) -> None:
    """Exclude training images that are copies of validation or test images, which stay."""
    links = [*pairs, *((b, a) for a, b in pairs)]
    original = {a: a for a, _ in links if a.split in ("val", "test")}
    # Follow two links, as identical copies are all paired with the first. More would chain
    # through a time lapse.
    for _ in range(2):
        original = {b: original[a] for a, b in links if a in original} | original
    for copy, held_out in original.items():
        if copy.split in (None, "train") and copy.name not in spared:
            copy.split = EXCLUDED
            where = f"{copy.name} = {held_out.name}"
            source.warn("Copies of validation or test images were kept out of training", where)

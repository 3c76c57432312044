"""Keeping related images on one side of a split, and copies of held-out images out of training."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from lightning_plants.core.samples import EXCLUDED, Dataset, Sample
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.splits import name_groups
from lightning_plants.datamodules.splits.thumbnails import ThumbnailIndex

# A fixed camera makes each frame like the next. So large a cluster is a scene, not a repeated shot.
_LARGEST_CLUSTER = 20


def clusters(links: Iterable[Sequence[int]]) -> list[list[int]]:
    """The sets of two or more items that overlapping `links` join."""
    leader: dict[int, int] = {}

    def find(item: int) -> int:
        while leader.setdefault(item, item) != item:
            leader[item] = leader[leader[item]]
            item = leader[item]
        return item

    for first, *others in links:
        for other in others:
            root = find(other)
            leader[root] = find(first)
    members = defaultdict(list)
    for item in sorted(leader):
        members[find(item)].append(item)
    return [cluster for cluster in members.values() if len(cluster) > 1]


def find_groups(
    source: Source, dataset: Dataset, samples: Sequence[Sample], thumbnails: ThumbnailIndex
) -> list[tuple[Sample, Sample]]:
    """Set the samples' groups and what the data set says of them. Returns the pairs of copies."""
    copy_pairs, near_pairs = (pairs.tolist() for pairs in thumbnails.alike(samples))
    copies, near = clusters(copy_pairs), clusters(near_pairs)
    for scene in (cluster for cluster in copies + near if len(cluster) > _LARGEST_CLUSTER):
        source.warn(
            "Many images show nearly one scene and were not grouped for it; --data.group_by can "
            "hold out whole days or plants",
            f"{len(scene)} like {samples[scene[0]].name}",
        )
    named: dict[str, name_groups.Groups] = {}
    pattern = source.options.group_by
    if pattern != "none":
        named["photos that Roboflow copied"] = name_groups.roboflow_copies(samples)
    if pattern is None:
        named["photographs cut into tiles"] = name_groups.tiles(samples, dataset.class_names)
    elif pattern != "none":
        matched = named[f"groups by '{pattern}'"] = name_groups.by_pattern(samples, pattern)
        for place in sorted(set(range(len(samples))).difference(*matched.values())):
            source.warn(
                "Images that --data.group_by does not match stand alone", samples[place].name
            )
    kinds = {kind: clusters(groups.values()) for kind, groups in named.items()}
    for kind, alike in (("sets of duplicates", copies), ("sets of near duplicates", near)):
        kinds[kind] = [cluster for cluster in alike if len(cluster) <= _LARGEST_CLUSTER]

    titles = {
        p: title for groups in named.values() for title, places in groups.items() for p in places
    }
    for members in clusters(cluster for sets in kinds.values() for cluster in sets):
        for place in members:
            samples[place].group = titles.get(members[0], samples[members[0]].name)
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


def keep_copies_out_of_training(source: Source, pairs: Sequence[tuple[Sample, Sample]]) -> None:
    """Exclude training images that are copies of validation or test images, which stay."""
    links = [*pairs, *((b, a) for a, b in pairs)]
    original = {a: a for a, _ in links if a.split in ("val", "test")}
    # Follow two links, as identical copies are all paired with the first. More would chain
    # through a time lapse.
    for _ in range(2):
        original = {b: original[a] for a, b in links if a in original} | original
    for copy, held_out in original.items():
        if copy.split in (None, "train"):
            copy.split = EXCLUDED
            where = f"{copy.name} = {held_out.name}"
            source.warn("Copies of validation or test images were kept out of training", where)

"""Pascal VOC: an XML file for each image, as LabelImg writes it."""

from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from lightning_plants.core.images import Size
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import Fault, parent
from lightning_plants.datamodules.formats.layout import pair
from lightning_plants.datamodules.formats.records import (
    Record,
    Thing,
    add_unlabelled,
    assemble,
    attach,
    entry,
    number,
    recorded_size,
)
from lightning_plants.datamodules.formats.source import MAX_OBJECTS, Source, too_many_objects
from lightning_plants.datamodules.formats.writing import VOC_SIDES

_MAX_BYTES = 64 << 20


def is_present(source: Source) -> bool:
    return any(any(source.files_with(".xml", tag)) for tag in ("<annotation>", "<annotation "))


def parse_xml(file: str, content: str) -> Element:
    """Parse XML without expanding entities. Malformed content is a `Fault`."""
    try:
        return fromstring(content.lstrip("\ufeff \t\r\n"))
    except DefusedXmlException as error:
        raise Fault(f"{file}: XML entities are never expanded. Remove its DOCTYPE.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise Fault(f"{file}: not valid XML ({error}). Save it again.") from error


def size_in(root: Element) -> Size | None:
    """The image size that an annotation states, if any."""
    return recorded_size(root.findtext("size/width"), root.findtext("size/height"))


def thing_in(node: Element) -> Thing:
    """The object that an `<object>` element describes."""
    sides = {side.tag: side.text or "" for side in node.findall("bndbox/*")}
    return Thing(node.findtext("name", ""), [number(sides[tag]) for tag in VOC_SIDES])


def parse(source: Source, file: str) -> Record | None:
    """A VOC file's record, or None for XML of another kind."""
    root = parse_xml(file, source.text(file, _MAX_BYTES))
    if root.tag != "annotation":
        return None
    record = Record(file, root.findtext("filename") or "", size_in(root))
    objects = root.findall("object")
    if len(objects) > MAX_OBJECTS:
        raise too_many_objects(file)
    for place, node in enumerate(objects, 1):
        where = f"{file} object {place}"
        with entry(source, where):
            record.things.append(thing_in(node))
            if node.findtext("difficult", "").strip().lower() in ("1", "true"):
                source.warn("Objects marked difficult are trained on and scored as usual", where)
    return record


def read(source: Source) -> tuple[list[str], list[Sample]]:
    files = source.named(".xml")
    paired = pair(source, files, source.photos)
    label_folders = set(map(parent, paired.values()))
    records = {}
    for file in files:
        if parent(file) in label_folders or not paired:
            with entry(source, file):
                if record := parse(source, file):
                    records[file] = record
        else:
            source.note_orphan(file)
    names, samples = assemble(source, attach(source, records, paired))
    add_unlabelled(source, samples)
    return names, samples

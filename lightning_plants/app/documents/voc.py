"""A Pascal VOC file. Its bytes are spliced, as writing its tree anew would change others too."""

import re
from xml.parsers import expat
from xml.sax.saxutils import escape

from lightning_plants.app.documents.base import Document, Entry, line_end
from lightning_plants.core.images import Size
from lightning_plants.datamodules.formats import voc, writing
from lightning_plants.datamodules.formats.records import Thing

Span = tuple[int, int]


class VocDocument(Document):
    def __init__(self, content: bytes | None, file: str, image: str, size: Size) -> None:
        self._content = content or writing.xml_text(writing.voc_document(image, size)).encode()
        root = voc.parse_xml(file, self._content.decode())  # which refuses entities
        if root.tag != "annotation" or b"</annotation" not in self._content:
            raise ValueError("it is not a VOC annotation")
        self.seen = voc.size_in(root)
        self.entries = dict(enumerate(Entry(voc.thing_in(node)) for node in root.findall("object")))
        self._spans, self._edits = self._locate(), dict[Span, str]()
        self._added = ""

    def _locate(self) -> list[dict[str, Span]]:
        """Each object's byte spans: of its fields' texts by path, and of all of it under ""."""
        content, parser = self._content, expat.ParserCreate("utf-8")
        lead, opened = len(content) - len(content.lstrip()), []
        spans: list[dict[str, Span]] = []

        def start(tag: str, _: object) -> None:
            opened.append((tag, lead + parser.CurrentByteIndex))
            if len(opened) == 2 and tag == "object":
                spans.append({})

        def end(_: str) -> None:
            tags = [tag for tag, _ in opened]
            low, high = opened.pop()[1], lead + parser.CurrentByteIndex
            if tags[1:] == ["object"]:
                spans[-1][""] = len(content[:low].rstrip()), content.index(b">", high) + 1
            elif tags[1:2] == ["object"]:
                spans[-1].setdefault("/".join(tags[2:]), (content.index(b">", low) + 1, high))

        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.Parse(content[lead:], True)
        return spans

    def rename(self, place: int, name: str) -> None:
        self._edits[self._spans[place]["name"]] = escape(name)

    def reshape(self, place: int, thing: Thing) -> None:
        for side, value in zip(writing.VOC_SIDES, thing.box, strict=True):
            low, high = span = self._spans[place][f"bndbox/{side}"]
            if self._content[low:high].strip() != f"{value:.1f}".encode():
                self._edits[span] = writing.voc_number(value)

    def remove(self, place: int) -> None:
        self._edits[self._spans[place][""]] = ""

    def add(self, thing: Thing) -> None:
        indent = re.search(rb"\n([ \t]+)<", self._content)
        text = writing.xml_text(writing.voc_object(thing), indent[1].decode() if indent else "\t")
        self._added += f"\n{text.rstrip()}".replace("\n", line_end(self._content))

    def content(self) -> bytes:
        content = self._content
        is_declared = re.match(rb"\W*<\?xml[^>]*encoding=.(?!utf)", content, re.IGNORECASE)
        last = len(content[: content.rindex(b"</annotation")].rstrip())
        edits = self._edits | {(last, last): self._added}
        for (low, high), text in sorted(edits.items(), reverse=True):
            encoded = text.encode("ascii" if is_declared else "utf-8", "xmlcharrefreplace")
            content = content[:low] + encoded + content[high:]
        return content

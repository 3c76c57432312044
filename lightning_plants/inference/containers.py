"""Whether a video file is whole, by the lengths that its container states.

A count of frames cannot tell: a trimmed file or a longer sound track overstates it, and a
transport stream has none.
"""

import os
from pathlib import Path
from typing import IO

_MATROSKA, _TS_SYNC = b"\x1a\x45\xdf\xa3", 0x47
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide")


def is_whole(path: Path) -> bool | None:
    """False for a file that was cut short; None if its container does not tell."""
    with path.open("rb") as file:
        head, size = file.read(400), os.fstat(file.fileno()).st_size
        if head[4:8] in _MP4_BOXES:
            return _has_whole_boxes(file, size)
    if head.startswith(_MATROSKA):
        return _has_whole_segment(head, size)
    if head.startswith(b"RIFF"):
        return size >= int.from_bytes(head[4:8], "little") + 8
    for start, packet in ((0, 188), (4, 192)):
        if len(head) == 400 and head[start] == head[start + packet] == _TS_SYNC:
            return size % packet == 0
    return None


def _has_whole_boxes(file: IO[bytes], size: int) -> bool | None:
    place = 0
    kinds: set[bytes] = set()
    while place + 8 <= size:
        file.seek(place)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8:  # it runs to the end of the file
            return None
        if place + length > size:  # after both main boxes, that is a camera's own trailer
            return {b"moov", b"mdat"} <= kinds and header[4:8] not in (b"moof", b"mdat")
        place += length
        kinds.add(header[4:8])
    return b"moov" in kinds


def _has_whole_segment(head: bytes, size: int) -> bool | None:
    start = head.find(b"\x18\x53\x80\x67") + 4
    if not 4 <= start < len(head) - 8:
        return None
    digits = 9 - head[start].bit_length()
    unknown = (1 << 7 * digits) - 1  # as a live recording states
    length = int.from_bytes(head[start : start + digits]) & unknown
    return None if length == unknown else size >= start + digits + length

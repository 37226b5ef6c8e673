"""Writes Outlook's two containers: winmail.dat (MS-OXTNEF) and .msg (MS-OXMSG, in MS-CFB)."""

import struct
from dataclasses import dataclass, field

SUBJECT, CLASS, SENT, TRANSPORT_HEADERS = 0x0037, 0x001A, 0x0039, 0x007D
SENDER_ADDRESS, SENDER_SMTP, BODY, RTF, HTML = 0x0C1F, 0x5D01, 0x1000, 0x1009, 0x1013
INTERNET_CODEPAGE, MESSAGE_CODEPAGE = 0x3FDE, 0x3FFD
DATA, METHOD, LONG_NAME, PATH, MIME_TAG = 0x3701, 0x3705, 0x3707, 0x370D, 0x370E
_IMESSAGE = bytes.fromhex("0703020000000000c000000000000046")


@dataclass
class Item:
    """A file is (name, bytes), (name, Item), or the properties of an attachment."""

    files: list = field(default_factory=list)
    properties: dict = field(default_factory=dict)
    to: list = field(default_factory=list)
    codepage: int | None = None
    """Strings are written in this code page, and by default as UTF-16."""


def _typed(id, value, codepage):
    if isinstance(value, int):
        return (0x40, struct.pack("<Q", value)) if id == SENT else (3, struct.pack("<I", value))
    if isinstance(value, bytes):
        return 0x102, value
    if codepage:
        return 0x1E, f"{value}\0".encode(f"cp{codepage}")
    return 0x1F, f"{value}\0".encode("utf-16-le")


def _attachment(file):
    if isinstance(file, dict):
        return file
    name, content = file
    return {LONG_NAME: name, METHOD: 5 if isinstance(content, Item) else 1, DATA: content}


def _recipient(address):
    return {0x0C15: 1, 0x39FE: address}


def winmail(item, data_as_property=False):
    item = item if isinstance(item, Item) else Item(item)

    def attribute(level, id, data):
        head = struct.pack("<BII", level, id, len(data))
        return head + data + struct.pack("<H", sum(data) & 0xFFFF)

    def properties(values):
        # Outlook always writes named properties, which a reader has to step over.
        named = struct.pack("<HH16sII", 0x0B, 0x8000, bytes(16), 1, 6) + b"a\0b\0\0\0\0\0\1\0\0\0"
        several = struct.pack("<HH16sII3I", 0x1003, 0x8001, bytes(16), 0, 7, 2, 1, 2)
        out = struct.pack("<I", len(values) + 2) + named + several
        for id, value in values.items():
            if isinstance(value, Item):
                type, data = 0x0D, _IMESSAGE + winmail(value)
            else:
                type, data = _typed(id, value, item.codepage)
            sized = b"" if type in {3, 0x40} else struct.pack("<II", 1, len(data))
            out += struct.pack("<HH", type, id) + sized + data + bytes(-len(data) % 4)
        return out

    out = b"\x78\x9f\x3e\x22\1\0" + attribute(1, 0x89006, b"\0\0\1\0")
    out += attribute(1, 0x69007, struct.pack("<II", item.codepage or 1252, 0))
    if item.to:
        rows = b"".join(properties(_recipient(address)) for address in item.to)
        out += attribute(1, 0x69004, struct.pack("<I", len(item.to)) + rows)
    out += attribute(1, 0x69003, properties(item.properties))
    for file in item.files:
        values = dict(_attachment(file))
        out += attribute(2, 0x69002, b"\1\0\xff\xff\xff\xff" + bytes(8))
        out += attribute(2, 0x18010, b"SHORT~1.DAT\0")
        if isinstance(values.get(DATA), bytes) and not data_as_property:
            out += attribute(2, 0x6800F, values.pop(DATA))
        out += attribute(2, 0x69005, properties(values))
    return out


def msg(item):
    return compound_file(_message(item, 32) | {"__nameid_version1.0": {}})


def _message(item, header_size):
    def storage(values, header_size=8):
        entries, fixed = {}, bytes(header_size)
        for id, value in values.items():
            if isinstance(value, Item | dict):
                inner = _message(value, 24) if isinstance(value, Item) else value
                entries[f"__substg1.0_{id:04X}000D"] = inner
                continue
            type, data = _typed(id, value, item.codepage)
            if type not in {3, 0x40}:
                entries[f"__substg1.0_{id:04X}{type:04X}"] = data
                data = struct.pack("<I", len(data))
            fixed += struct.pack("<HHI8s", type, id, 6, data)
        return entries | {"__properties_version1.0": fixed}

    codepage = {MESSAGE_CODEPAGE: item.codepage} if item.codepage else {}
    entries = storage({CLASS: "IPM.Note"} | codepage | item.properties, header_size)
    for number, address in enumerate(item.to):
        entries[f"__recip_version1.0_#{number:08X}"] = storage(_recipient(address))
    for number, file in enumerate(item.files):
        entries[f"__attach_version1.0_#{number:08X}"] = storage(_attachment(file))
    return entries


_END, _FREE = 0xFFFFFFFE, 0xFFFFFFFF


class _Sectors:
    def __init__(self, size):
        self.size, self.data, self.table = size, b"", []

    def add(self, data):
        start, count = len(self.table), -(-len(data) // self.size)
        self.data += data.ljust(count * self.size, b"\0")
        self.table += [*range(start + 1, start + count), _END] if count else []
        return start if count else _END

    def packed_table(self):
        table = self.table + [_FREE] * (-len(self.table) % 128)
        return struct.pack(f"<{len(table)}I", *table)


def compound_file(tree):
    """`tree` maps names to bytes or to other trees. Up to about 7 MB."""
    large, small, rows = _Sectors(512), _Sectors(64), [None]

    def row(name, kind, left, right, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        fields = (name, len(name), kind, 1, left, right, child, start, size)
        return struct.pack("<64sHBBIII36xIQ", *fields)

    def add(entries):
        if not entries:
            return _FREE
        middle = len(entries) // 2
        name, value = entries[middle]
        sides = add(entries[:middle]), add(entries[middle + 1 :])
        if isinstance(value, dict):
            rows.append(row(name, 1, *sides, add(ordered(value)), 0, 0))
        else:
            start = (small if len(value) < 4096 else large).add(value)
            rows.append(row(name, 2, *sides, _FREE, start, len(value)))
        return len(rows) - 1

    def ordered(tree):
        return sorted(tree.items(), key=lambda entry: (len(entry[0]), entry[0].upper()))

    child = add(ordered(tree))
    rows[0] = row("Root Entry", 5, _FREE, _FREE, child, large.add(small.data), len(small.data))
    small_table = large.add(small.packed_table())
    directory = large.add(b"".join(rows))
    first, count = len(large.table), -(-len(large.table) // 127)
    large.table += [0xFFFFFFFD] * count
    places = [*range(first, first + count), *[_FREE] * (109 - count)]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x9I109I",
        *(0x3E, 3, 0xFFFE, 9, 6, 0, count, directory, 0, 4096),
        *(small_table, -(-len(small.table) // 128), _END, 0, *places),
    )
    return header + large.data + large.packed_table()

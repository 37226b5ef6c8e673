"""What a label stands for: the text after it, beside it, or in the column that it heads."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import regex

from mailformats.text import collapse
from processors.config.notice import FieldRule
from processors.mail import columns, drawn_tables
from processors.mail.columns import COLONS, Box, Boxes, filled
from processors.readable import Cell, Line, Row

_AFTER_LABEL = 1000  # characters in which a pattern's value must end
_COLON = f"[{COLONS}]"
# "Re:" and "ORDER:" start values, and not pairs.
_PAIR = regex.compile(
    rf"(?!Fwd:)\p{{Lu}}\p{{Ll}}[\p{{L}}.#/'-]+(?: [\p{{L}}.#/'()-]+){{0,3}} ?{_COLON}(?: |$)"
    rf"|\p{{Lo}}{{2,12}} ?{_COLON}"
)
_HEADING_END = regex.compile(r"\W*(?:\([^()]*\)\W*)?")


@dataclass(frozen=True)
class Spot:
    """A place where a label's value may start."""

    value: str
    """The rest of the line or cell."""
    onward: str
    """The text in which a pattern is looked for."""
    marked: bool
    """The label stands alone or has a colon, and is not a word in a sentence."""
    in_line: bool = False
    next_label: bool = False
    """The value is missing, and `onward` starts with another label."""


class Layout:
    """A text with its tables. None of `labels`, which are all that the config has, is a value."""

    def __init__(self, lines: list[Line], labels: list[str]) -> None:
        self._known = {collapse(label).rstrip(f"{COLONS} ") for label in labels}
        self._lines = lines
        self._texts = [collapse(line.spaced) for line in lines]
        self.text = "\n".join(filter(None, self._texts))
        self._starts = [0, *accumulate(len(text) + bool(text) for text in self._texts)]
        self._spans: dict[Cell, tuple[int, int]] = {}
        self._rows: dict[Row, Boxes] = {}
        for number, line in enumerate(lines):
            cell = line.cell if self._texts[number] else None
            while cell:
                self._spans[cell] = (self._spans.get(cell, (number,))[0], number + 1)
                cell = cell.outer

    def spots(self, label: str, rule: FieldRule) -> Iterator[Spot]:
        for match in regex.finditer(_pattern(label), self.text):
            number = self._line_at(match.end() - 1)
            words = _flat(match[0])
            heads = self._column(number, words, rule)
            if heads is None:
                yield self._following(number, match, words)
                continue
            for text in heads or [""]:
                for part in text.split("\n") if rule.many else [text]:
                    yield Spot(part.partition("\n")[0], part, marked=True)

    def _line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def _column(self, number: int, words: str, rule: FieldRule) -> list[str] | None:
        """The cells under a label that heads a column, or a term's several definitions."""
        if rule.position == "beside":
            return None
        cell = self._own_cell(self._lines[number].cell)
        drawn = drawn_tables.cells(self._lines[number])
        if len(drawn) > 1 and _heading(drawn, words):
            row, below, first = drawn_tables.table(self._lines, number)
        elif cell and _heading([self._box(cell)], words):
            row = self._boxes(cell.row)
            if cell.row.section == "dl":
                return [box.text for box in row[1:]] if rule.many and cell.heading else None
            if len(filled(row)) == 1 and not (cell.heading or rule.position):
                return None
            if len(filled(row)) == 1 and not rule.many and cell.row.section != "thead":
                return None
            below, first = self._below(cell.row), self._is_first(cell.row)
        else:
            return None
        label = _heading(row, words)
        assert label
        if rule.position or columns.heads_column(row, label, below, first, self._known):
            return list(columns.column(row, label, below))
        return None

    def _following(self, number: int, match: regex.Match[str], words: str) -> Spot:
        colon = regex.compile(rf"\s*(?:{_COLON}\s*)?").match(self.text, match.end())
        assert colon
        start = colon.end()
        onward = self.text[start : start + _AFTER_LABEL]
        value, next_number = onward.partition("\n")[0], self._line_at(start)
        drawn = drawn_tables.cells(self._lines[number])
        own = next((box for box in drawn if box.text.rstrip(f"{COLONS} ") == _bare(words)), None)
        marked = bool(own or colon[0].strip()) or words[-1] in COLONS
        marked = marked or self._line_at(match.start()) < number
        if next_number > number:
            if start == len(self.text) or self._is_empty(number, next_number):
                return Spot("", onward, marked, next_label=True)
            return Spot(self._cut(value, next_number), onward, marked)
        if own and len(drawn) > 1:
            box = columns.beside(drawn, own, self._known)
            if box is None or (self._is_pair(box.text) and self._has_two_pairs(number)):
                return Spot("", onward, marked, next_label=True)
            if "|" in self._lines[number].text:
                return Spot(box.text, box.text, marked)
        return Spot(self._cut(value, number), onward, marked, in_line=True)

    def _cut(self, value: str, number: int) -> str:
        """Up to the next label in the line."""
        for box in drawn_tables.cells(self._lines[number])[1:]:
            if self._is_pair(box.text) or box.text in self._known:
                value = value.partition(f" {box.text}")[0].rstrip(" |")
        for label in self._known:
            value = regex.split(rf"(?:^|[ ,;|]+){regex.escape(label)} ?{_COLON}", value)[0]
        return value

    def _is_pair(self, text: str) -> bool:
        return bool(_PAIR.match(text)) or (
            bool(regex.search(_COLON, text)) and regex.split(_COLON, text)[0].strip() in self._known
        )

    def _has_two_pairs(self, number: int) -> bool:
        """False in a list of one pair to a line, where a value may well hold a colon."""
        near = [*self._lines[max(number - 1, 0) : number], *self._lines[number + 1 : number + 2]]
        rows = [row for row in map(drawn_tables.cells, near) if len(row) > 1]
        return not rows or any(self._is_pair(box.text) for row in rows for box in row[1:])

    def _is_empty(self, number: int, next_number: int) -> bool:
        """Whether the line after a label that ends its own line belongs to something else."""
        text, cell = self._texts[next_number], self._lines[number].cell
        if cell and next_number >= self._spans[cell][1]:
            cell = self._own_cell(cell) or cell
            row, label = self._boxes(cell.row), self._box(cell)
            right = row[row.index(label) + 1 :]
            if filled(right):
                return columns.beside(row, label, self._known) is None
            padded = not row[0].text
            if len(filled(row)) > 1 or (right and not padded) or cell.row.section == "dl":
                return True
            for other in cell.row.table[cell.row.number + 1 : cell.row.number + 2]:
                pair = filled(self._boxes(other))
                if pair and (len(pair) > 1 or pair[0].heading) and not columns.is_figure(text):
                    return True
        indents = [
            len(s) - len(s.lstrip()) for s in (self._lines[n].spaced for n in (number, next_number))
        ]
        if indents[1] > indents[0] + 1:
            return False
        return self._is_pair(text) or columns.is_label(text, self._known)

    def _own_cell(self, cell: Cell | None) -> Cell | None:
        """The cell that a reader sees, outside any tables that only pad its text."""
        while cell and cell.outer and self._spans.get(cell) == self._spans.get(cell.outer):
            row = self._boxes(cell.row)
            if row[0].text and len(row) > 1 and len(cell.outer.row.cells) == 1:
                break
            cell = cell.outer
        return cell

    def _box(self, cell: Cell) -> Box:
        return self._boxes(cell.row)[cell.row.cells.index(cell)]

    def _boxes(self, row: Row) -> Boxes:
        if row not in self._rows:
            self._rows[row] = []
            for cell in row.cells:
                start, end = self._spans.get(cell, (0, 0))
                text = self.text[self._starts[start] : self._starts[end]].rstrip()
                heading = cell.heading or row.section == "thead"
                bold = heading or all(self._lines[n].bold for n in range(start, end))
                self._rows[row].append(Box(text, cell.columns, bold, heading))
        return self._rows[row]

    def _is_first(self, row: Row) -> bool:
        above = (row.table[number] for number in reversed(range(row.number)))
        nearest = next((other for other in above if filled(self._boxes(other))), None)
        return nearest is None or len(nearest.cells) != len(row.cells)

    def _below(self, row: Row) -> list[Boxes]:
        rows = [other for other in row.table[row.number + 1 :] if other.section != "tfoot"]
        if not rows and all(box.bold for box in filled(self._boxes(row))):
            # Templates often give the headings one table, and the rows one or one each.
            while following := self._next_table(rows[-1] if rows else row, len(row.cells)):
                rows += following
        return [self._boxes(other) for other in rows]

    def _next_table(self, row: Row, width: int) -> list[Row]:
        end = max(self._spans.get(cell, (0, 0))[1] for each in row.table for cell in each.cells)
        number = self._line_at(self._starts[end])
        cell = self._lines[number].cell if number < len(self._lines) else None
        while cell and len(cell.row.cells) != width:
            cell = cell.outer
        if cell is None or self._spans[cell][0] < end:
            return []
        return cell.row.table[cell.row.number :]


def _pattern(label: str) -> str:
    label = collapse(label)
    bare = _bare(label) or label
    words = r"\s+".join(regex.sub(r"['\u2019]", "['\u2019]", regex.escape(w)) for w in bare.split())
    start = r"(?<![A-Za-z0-9])" if bare[:1].isalnum() else ""
    end = r"(?![A-Za-z])" if bare[-1:].isalpha() else ""
    return rf"{start}{words}\s*{_COLON}" if bare != label else f"{start}{words}{end}"


def _heading(row: Boxes, words: str) -> Box | None:
    """The cell that holds the label and no more than a unit in brackets."""
    for box in row:
        text = _flat(box.text[: len(words) + 100])
        if text.startswith(words) and _HEADING_END.fullmatch(text, len(words)):
            return box
    return None


def _bare(label: str) -> str:
    return label.rstrip(f"{COLONS} ")


def _flat(text: str) -> str:
    return text.replace("\n", " ")

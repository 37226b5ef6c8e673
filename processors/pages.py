"""HTML as a person reads it."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import regex
import webencodings
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from headrace_sdk import Fail

_UNSEEN = {"head", "script", "style", "template", "title"}
_BLOCKS = {
    "address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "div", "dl",
    "dt", "fieldset", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li",
    "main", "nav", "ol", "option", "p", "pre", "section", "table", "td", "th", "tr", "ul",
}  # fmt: skip
_INVISIBLE = regex.compile(r"[\x00\xad\u200b\u200e\u200f\u2060\ufeff]")
_MANY_MARKS = regex.compile(r"[^\P{M}\u034f]{30}(?=[^\P{M}\u034f])")
_TAG = regex.compile(r"<(/?)([a-zA-Z][^\s/<>]*)")
_NEVER_NESTED = {
    "a", "area", "br", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option",
    "p", "td", "th", "tr", "wbr",
}  # fmt: skip
MAX_OPEN_ELEMENTS = 20_000
_CAPTION_LENGTH = 100
_BARE_LINK = regex.compile(r"""(?i)https?://[^\s<>"]+""")


@dataclass(frozen=True)
class Readable:
    text: str
    """One line for each block or cell, with white space collapsed."""
    links: list[str]
    captions: dict[str, str] = field(default_factory=dict)
    """For each link, the words that tell a reader what it is for."""


def decode(data: bytes, charset: str | None) -> str:
    encoding = webencodings.lookup(charset or "utf-8") or webencodings.UTF8
    return str(webencodings.decode(data, encoding)[0])


def collapse(text: str) -> str:
    # Normalising sorts a run of combining marks in quadratic time, so a joiner breaks long ones.
    visible = _MANY_MARKS.sub("\\g<0>\u034f", _INVISIBLE.sub("", text))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def parse(html: str) -> LexborHTMLParser:
    """The parser looks through all open elements at each tag, and cannot be interrupted."""
    unclosed, total = Counter[str](), 0
    for tag in _TAG.finditer(html):
        if (name := tag[2].lower()) not in _NEVER_NESTED:
            change = -min(unclosed[name], 1) if tag[1] else 1
            unclosed[name] += change
            if (total := total + change) > MAX_OPEN_ELEMENTS:
                message = f"the HTML has more than {MAX_OPEN_ELEMENTS:,} elements open at once"
                raise Fail(message, type="limit")
    try:
        return LexborHTMLParser(html)
    except SelectolaxError:  # any text is valid HTML, so nothing else can go wrong
        raise MemoryError from None


def _lines(text: str) -> str:
    return "\n".join(filter(None, map(collapse, text.splitlines())))


def _bare_links(text: str) -> list[str]:
    links = []
    for link in _BARE_LINK.findall(text):
        link = link.rstrip(".,;:!?'")
        if link[-1] in ")]" and not regex.search(r"[(\[]", link):
            link = link.rstrip(")].")
        links.append(link)
    return links


def read_text(text: str) -> Readable:
    text = _lines(text)
    links, captions, previous = [], {}, ""
    for line in text.split("\n"):
        words = _BARE_LINK.sub("", line).strip("<> ")
        for link in _bare_links(line):
            links.append(link)
            captions[link] = (words or previous)[-_CAPTION_LENGTH:]
        previous = words if words == line else ""
    return Readable(text, links, captions)


def read_html(html: str) -> Readable:
    pieces: list[str] = []
    links: list[str] = []
    captions: dict[str, str] = {}
    root = parse(html).root
    # A stack, since a sender chooses how deep the elements nest.
    stack: list[tuple[LexborNode | None, str, bool]] = [(root, "", False)] if root else []
    while stack:
        node, link, in_pre = stack.pop()
        if node is None:
            pieces.append("\n")
        elif node.is_text_node:
            text = node.text_content or ""
            pieces.append(text if in_pre else regex.sub(r"\s+", " ", text))
            if link:
                captions[link] = collapse(f"{captions.get(link, '')} {text}")[:_CAPTION_LENGTH]
            else:
                links += _bare_links(text)
        elif node.is_element_node and node.tag not in _UNSEEN:
            if node.tag in {"a", "area"} and (href := node.attributes.get("href")):
                links.append(link := clean_link(href))
            if node.tag in _BLOCKS:
                pieces.append("\n")
                stack.append((None, "", False))
            in_pre = in_pre or node.tag == "pre"
            children = reversed(list(node.iter(include_text=True)))
            stack += [(child, link, in_pre) for child in children]
    return Readable(_lines("".join(pieces)), links, captions)


def clean_link(href: str) -> str:
    """Drop the line breaks and tabs inside a link, as browsers do."""
    return regex.sub(r"[\x00\t\r\n]", "", href).strip()


def select(html: str, selector: str, place: str) -> list[LexborNode]:
    try:
        return parse(html).css(selector)
    except SelectolaxError:
        raise Fail(f"{place}: {selector!r} is not a CSS selector", type="config_invalid") from None

"""Helpers that read and make HTML: `css` and `markdown`."""

from collections.abc import Iterator
from typing import Any

from .binary import Bytes, as_bytes, decode, marked_charset
from .extras import load
from .problems import Invalid
from .registry import helper
from .work import ITEM, Work

_MAX_HTML_DEPTH, _MAX_MARKDOWN_DEPTH, _MAX_SELECTOR = 250, 50, 500
_UNSEEN = ("script", "style", "template")
_APART = {"br", "hr", "p", "div", "li", "dt", "dd", "tr", "td", "th", "option", "pre", "blockquote", "section"}
_APART |= {"article", "header", "footer", "title", "h1", "h2", "h3", "h4", "h5", "h6"}


class _Tree:
    """Builds the parser's tree, and pays for it as it grows."""

    def __init__(self, work: Work, builder: Any) -> None:
        self._work, self._builder, self._depth = work, builder, 0
        self.data = builder.data
        self.root = builder.start("document", {})  # what follows </html> comes as a second root

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._work.spend(ITEM * (20 + 4 * len(attributes)))
        self._depth += 1
        if self._depth > _MAX_HTML_DEPTH:
            raise Invalid(f"the HTML is nested more than {_MAX_HTML_DEPTH} deep")
        # ElementTree would take a name that starts with a brace for a namespace.
        self._builder.start(tag, {name.lstrip("{"): value for name, value in attributes.items()})

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._builder.end(tag)

    def close(self) -> Any:
        return self.root


def _paying(work: Work, wrapper: Any) -> Any:
    """A selector can walk the page again from each element, so each walk is paid for."""

    def paid(elements: Iterator[Any]) -> Iterator[Any]:
        for element in elements:
            work.spend(3 * ITEM)
            yield element

    def chain(element: Any, link: str) -> Iterator[Any]:
        while (element := getattr(element, link)) is not None:
            yield element

    members = {
        "ancestors": property(lambda element: paid(chain(element, "parent"))),
        "previous_siblings": property(lambda element: paid(chain(element, "previous"))),
        "iter_children": lambda element: paid(wrapper.iter_children(element)),
    }
    return type("Element", (wrapper,), members)


def _shown(work: Work, element: Any, parts: list[str]) -> list[str]:
    parts.append(element.text or "")
    work.spend(6 * ITEM + 8 * len(parts[-1]))
    for child in element:
        gap = " " if child.tag in _APART else ""
        parts.append(gap)
        if child.tag not in _UNSEEN:
            _shown(work, child, parts)
        parts.append(gap + (child.tail or ""))
        work.spend(ITEM + 8 * len(parts[-1]))
    return parts


@helper("css", cost=30_000, per_char=6)
def css(work: Work, page: Bytes, selector: str, attribute: str | None = None, html: bool = False) -> list[Any]:
    """Gives each match's text, one of its attributes, or its HTML."""
    if attribute and html:
        raise Invalid("css gives an attribute or the HTML, not both")
    if len(selector) > _MAX_SELECTOR:
        raise Invalid(f"a CSS selector has at most {_MAX_SELECTOR} characters")
    if not isinstance(page, str):
        data = as_bytes(work, page)
        page = decode(data, marked_charset(data) or "utf-8")
        work.spend(6 * len(page))
    work.spend(5 * ITEM * page.count("<"))
    lxml, cssselect, etree = (load(name) for name in ("lxml.etree", "cssselect2", "xml.etree.ElementTree"))
    try:
        selectors = cssselect.compile_selector_list(selector)
    except (cssselect.SelectorError, SyntaxError, NotImplementedError):
        selectors = []
    if not selectors or any(one.pseudo_element for one in selectors):
        raise Invalid("a CSS selector is written like 'td.price > a'; css('a', 'href') gives an attribute", selector)
    parser = lxml.HTMLParser(target=_Tree(work, etree.TreeBuilder()), encoding="utf-8", huge_tree=True)
    found: list[Any] = []
    for root in lxml.fromstring(page.removeprefix("\ufeff").encode() or b" ", parser):
        for match in _paying(work, cssselect.ElementWrapper).from_html_root(root).iter_subtree():
            work.spend(ITEM * (20 + len(selector) // 4))
            if not any(one.test(match) for one in selectors):
                continue
            element = match.etree_element
            if attribute:
                found.append(element.get(attribute.lower()))
            elif html:
                element.tail, tail = None, element.tail
                found.append(etree.tostring(element, "unicode", "html"))
                element.tail = tail
                work.spend(2 * len(found[-1]) + 10 * ITEM * found[-1].count("<"))
            else:
                found.append(" ".join("".join(_shown(work, element, [])).split()))
    return found


@helper("markdown", cost=60_000, per_char=100)
def markdown(work: Work, text: str) -> str:
    """The library's own check leaves `javascript:`, `vbscript:`, `file:` and `data:` links as text."""
    work.spend(8 * ITEM * (text.count("\n") + text.count("\r")))
    parser = load("markdown_it").MarkdownIt("js-default", {"html": False})

    def pay(state: Any, *_: Any) -> bool:
        """A rule that is tried first everywhere, and never matches."""
        if state.level > _MAX_MARKDOWN_DEPTH:  # deeper still, the library leaves text out
            raise Invalid(f"the Markdown is nested more than {_MAX_MARKDOWN_DEPTH} deep")
        work.spend(30 * ITEM)
        return False

    parser.block.ruler.before("table", "pay", pay, {"alt": ["paragraph", "reference", "blockquote", "list"]})
    parser.inline.ruler.before("text", "pay", pay)
    tokens = parser.parse(text.removeprefix("\ufeff"))
    for token in tokens:  # one long address can be used by many links
        work.weigh([child.attrs for child in token.children or ()])
    return work.join([parser.renderer.render(tokens, parser.options, {})])

"""Nesting tags into a tree, however the model left them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

MAX_DEPTH = 32


@dataclass
class Node:
    name: str
    kind: Literal["open", "close", "empty"]
    source: str = ""
    """The tag as written."""
    children: list["Node | str"] = field(default_factory=list)
    closed: bool = False

    def walk(self) -> Iterator["Node | str"]:
        yield self
        for child in self.children:
            yield from [child] if isinstance(child, str) else child.walk()

    def text(self) -> str:
        return "".join(part for part in self.walk() if isinstance(part, str))


Belongs = Callable[[Node, Node], bool]
"""Whether an element would naturally hold a child."""


def build_tree(pieces: Iterable[Node | str], belongs: Belongs) -> tuple[Node, bool]:
    """The tree, and whether the markup ended with everything closed.

    A closed element holds all that lies between its tags. One left open ends at the first child
    that does not belong in it. A closing tag that matches nothing stays in the tree.
    """
    stack = [Node("", "open", closed=True)]

    def end_unclosed() -> None:
        node = stack.pop()
        for index, child in enumerate(node.children):
            if isinstance(child, Node) and not belongs(node, child):
                stack[-1].children += node.children[index:]
                del node.children[index:]
                return

    for piece in pieces:
        if isinstance(piece, str):
            stack[-1].children.append(piece)
        elif piece.kind == "close" and any(node.name == piece.name for node in stack):
            while stack[-1].name != piece.name:
                end_unclosed()
            stack.pop().closed = True
        else:
            if piece.kind == "open" and len(stack) > MAX_DEPTH:
                end_unclosed()
            stack[-1].children.append(piece)
            if piece.kind == "open":
                stack.append(piece)

    is_whole = len(stack) == 1
    while len(stack) > 1:
        end_unclosed()
    return stack[0], is_whole


def drop_cut_tag(markup: str, names: Iterable[str]) -> str:
    """Remove half a tag from the end of markup that was cut off."""
    head, bracket, tail = markup.rpartition("<")
    start = tail.removeprefix("/").partition(" ")[0].rstrip("/")
    is_tag = any(name.startswith(start.rstrip("0123456789")) for name in names)
    is_text = start[:1].isdigit() or (tail and not start and tail != "/")
    return head if bracket and ">" not in tail and is_tag and not is_text else markup

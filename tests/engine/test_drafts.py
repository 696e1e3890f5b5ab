import re

import pytest

from vlmkit.engine.drafts import Drafter, Lexicon
from vlmkit.engine.grammar import MOST_STATES, TEXT, Grammar
from vlmkit.engine.guards import find_loop

PROSE = (
    "A page goes one way from its source to its files and no stage looks back at an earlier one "
    "so each can be read and tested by itself without the model being loaded at all"
)


class Words:
    """A vocabulary of whole words, and of tags in the pieces that Granite-Docling writes."""

    def __init__(self):
        self.pieces = {}

    def encode(self, text):
        pieces = re.findall(r"</?text>|><|[<>_]|\d+| ?[A-Za-z]+", text)
        return [self.pieces.setdefault(piece, len(self.pieces)) for piece in pieces]

    def piece(self, token):
        return list(self.pieces)[token]


def cost(output, text_layer):
    """Passes and wasted guesses, as shares of the output's tokens."""
    words = Words()
    tokens, drafter = words.encode(output), Drafter(Lexicon(words), text_layer, 0.4)
    passes = wasted = done = 0
    while done < len(tokens):
        draft, right = drafter.guess(15), 0
        while draft[right : right + 1] == tokens[done + right : done + right + 1] != []:
            right += 1
        drafter.learn(tokens[done : done + right + 1])
        passes, wasted, done = passes + 1, wasted + len(draft) - right, done + right + 1
    return passes / len(tokens), wasted / len(tokens)


def test_a_true_text_layer_saves_most_passes():
    assert cost(f"<text><loc_1><loc_2><loc_3><loc_4>{PROSE}</text>", PROSE)[0] < 0.45
    assert cost(PROSE, PROSE)[0] < 0.25


def test_a_scrambled_text_layer_wastes_little():
    assert cost(PROSE * 4, " ".join(sorted(PROSE.split())))[1] < 0.3


@pytest.mark.parametrize(
    ("layer", "is_lost"),
    [
        (PROSE * 3, False),
        (PROSE.replace("one", "ore") * 3, False),
        ("", True),
        ("Scanned on Monday", True),
        (PROSE[::-1] * 3, True),
        (" ".join(sorted(PROSE.split())), True),
    ],
    ids=["true", "flawed", "missing", "stamp", "gibberish", "scrambled"],
)
def test_a_text_layer_is_given_up_when_the_model_writes_something_else(layer, is_lost):
    words = Words()
    drafter = Drafter(Lexicon(words), layer, 0.4)
    assert drafter.is_lost == (not layer)
    drafter.learn(words.encode(f"<text><loc_1><loc_2><loc_3><loc_4>{PROSE}</text>" * 3))
    assert drafter.is_lost == is_lost


def test_the_fixed_parts_of_tags_are_drafted_without_a_text_layer():
    boxes = (f"<loc_50><loc_{10 * i}><loc_400><loc_{10 * i + 8}>" for i in range(1, 30))
    output = "".join(f"<text>{b}{w}</text>" for b, w in zip(boxes, PROSE.split(), strict=False))
    assert cost(output, "")[0] < 0.35


def test_a_new_page_is_drafted_from_the_markup_of_earlier_ones_into_its_text_layer():
    words = Words()
    lexicon = Lexicon(words)
    for top in range(10, 20):
        page = f"<text><loc_{top}><loc_{top}><loc_{top}><loc_{top}>Earlier</text>"
        Drafter(lexicon, "", 0.3).learn(words.encode(page))
    drafter = Drafter(lexicon, PROSE, 0.3)
    drafter.learn(words.encode("<text><loc_21"))
    assert drafter.guess(15) == words.encode("><loc_")
    drafter.learn(words.encode("><loc_22><loc_23><loc_24"))
    assert drafter.guess(2) == words.encode(">A")


def test_the_grammar_does_not_grow_with_the_text():
    grammar = Grammar(lambda token: f"<w{token}")
    state = ""
    for token in range(MOST_STATES + 100):
        state = grammar.learn(state, token)
    assert len(grammar._counts) == MOST_STATES
    assert TEXT not in grammar._counts["<w0"]


def test_a_hint_confirms_a_text_layer_or_overrules_it():
    words = Words()
    drafter = Drafter(Lexicon(words), PROSE, 0.4)
    start, other = words.encode("A page goes one"), words.encode("Something else")
    assert drafter.guess(4) == []
    assert drafter.guess(4, [(token, 0.9) for token in start[:2]]) == start
    drafter.learn(start)
    assert drafter.guess(2) == words.encode(" way from")
    assert drafter.guess(2, [(token, 0.9) for token in other]) == other


@pytest.mark.parametrize(
    ("markup", "loops"),
    [
        ("Start " + "again and " * 400, True),
        ("".join(f"<text><loc_{i}><loc_{i}>{PROSE}</text>" for i in range(60)) + "<loc_", True),
        ("".join(f"<text>{f'<loc_{i}>' * 4}RETURN</text>\n" for i in range(150)), True),
        (f"<text>{PROSE}</text>" * 5, False),
        (("<fcel>same value" * 12 + "<nl>") * 30, False),
        (("<fcel>a long value in each cell" * 12 + "<nl>") * 30 + "<fcel>a", False),
        (("<fcel>same value" * 6 + "<nl>") * 90, True),
        (("<ecel/>" * 30 + "<nl/>") * 70, False),
        (" ".join(map(str, range(4000))), False),
    ],
    ids=[
        "phrase",
        "advancing boxes",
        "short elements",
        "a few copies",
        "equal rows",
        "long equal rows",
        "more rows than a page holds",
        "empty form",
        "numbers",
    ],
)
def test_loops(markup, loops):
    assert bool(find_loop(markup)) == loops

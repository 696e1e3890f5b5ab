"""Each measure against a value worked out on paper."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlmkit.comparison.elements import Element
from vlmkit.comparison.metrics import Scores, chance_of_gap, drift, match, score, teds, word_f1
from vlmkit.geometry import Box

CELL = (1, 1)


def row(n, text, label="text", **fields):
    return Element(label, Box(0.1, n / 10, 0.5, n / 10 + 0.05), text, **fields)


def scores(first, second):
    return score(first, second, match(first, second))


def test_text():
    # Three words are shared, of 4 and 5.
    assert word_f1(["The cat, the hat"], ["hat THE cat", "sat down"]) == pytest.approx(6 / 9)
    assert word_f1(["1.5"], ["15"]) == 0


def test_boxes():
    first = [row(1, "one"), row(3, "two")]
    second = [Element("text", Box(0.3, 0.1, 0.7, 0.15), "one")]
    # One pair overlaps by 0.2 of 0.6, and stands for two of the three boxes.
    assert scores(first, second).boxes == pytest.approx(2 / 9)


def test_labels_and_order_are_apart_from_text():
    a, b, c, d = (row(n, text) for n, text in enumerate(["alpha", "beta", "gamma", "delta"]))
    # Of six pairs, (a, c) and (b, c) are reversed.
    found = scores([a, b, c, d], [c, a, b, d._replace(label="title")])
    assert found == Scores(1, pytest.approx(1), 3 / 4, pytest.approx(4 / 6), None)


def test_tables():
    square = ((CELL, CELL),) * 2  # 7 nodes
    assert teds(square, (*square, (CELL, CELL))) == pytest.approx(1 - 3 / 10)
    assert teds(square, (((1, 2),), (CELL, CELL))) == pytest.approx(1 - 2 / 7)
    table = row(1, "a", "table", structure=square)
    assert scores([table, row(5, "b", "table", structure=square)], [table]).tables == 2 / 3


def test_drift_ignores_a_stray_box():
    boxes = [Box(0.1 + n / 50, n / 12, 0.6 + n / 40, n / 12 + 0.04) for n in range(10)]
    moved = [
        Box(*(e * s + t for e, s, t in zip(b, (1.024, 1) * 2, (0, 0.02) * 2, strict=True)))
        for b in boxes
    ]
    moved[3] = Box(0, 0, 0.2, 0.9)
    stretch, shift = drift(list(zip(boxes, moved, strict=True)))
    assert (*stretch, *shift) == pytest.approx((1.024, 1, 0, 0.02))


def test_chance():
    assert chance_of_gap([0.1, 0.2, 0.3]) == 2 / 8
    assert chance_of_gap([0.3, 0.2, -0.1]) == 4 / 8  # sums of 0.6 and 0.4, with either sign
    assert chance_of_gap([0.01] * 40) == 0


edges = st.tuples(st.floats(0, 1), st.floats(0, 1)).map(sorted)
boxes = st.builds(lambda x, y: Box(x[0], y[0], x[1], y[1]), edges, edges)


@given(st.lists(st.builds(Element, st.just("text"), boxes, st.text("ab ", max_size=4)), max_size=6))
def test_any_page_agrees_with_itself(elements):
    assert match(elements, elements) == [(n, n) for n in range(len(elements))]
    assert all(
        value in (None, pytest.approx(1)) for value in vars(scores(elements, elements)).values()
    )

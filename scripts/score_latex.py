"""Wrong cells and wrong formulas, on pages that come with the LaTeX that they were set from.

    vlmkit convert FOLDER/*.pdf -o OUTPUT
    python scripts/score_latex.py FOLDER OUTPUT...

FOLDER holds pdf-parse-bench's pairs of NAME.pdf and NAME.json.

A cell is right if the document has one with its letters and digits, and with the same nearest
filled cells to its left and above it. A formula is right if the Markdown has one with the same
symbols in the same scripts, fractions, roots and matrices. Fonts, spacing and end marks are free.
"""

import argparse
import html
import json
import re
import unicodedata
from collections import Counter
from pathlib import Path

from docling_core.types.doc import DoclingDocument
from latex2mathml.converter import convert_to_element

from vlmkit.proof.latex import parses, printed_form
from vlmkit.proof.spelling import fold

GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
OPTION = r"(?:\[[^\]]*\])?"
STYLE = re.compile(
    rf"\\begin\{{tabular\*?\}}{OPTION}{GROUP}|\\specialrule(?:{GROUP}){{3}}|(?<!\\)%.*"
    rf"|\\(?:cmidrule|cline|hhline|Xhline|\w*color|[hv]space\*?|rotatebox|[hv]?phantom)"
    rf"{OPTION}(?:\([lr]*\))?{GROUP}|\\(?:\w+rule|addlinespace|makecell|shortstack){OPTION}"
    rf"|\\rule{OPTION}{GROUP}{GROUP}|(?<=\\\\)\[[^\]]*\]"
)
SPAN = re.compile(rf"\\multi(column|row){OPTION}\{{(-?\d+)[.\d]*\}}{OPTION}(?:{GROUP}|\*){OPTION}")
FORMULA = re.compile(r"\$\$(.+?)\$\$|(?<!\\)\$(.+?)(?<!\\)\$", re.DOTALL)
STRUCTURES = {"msub": "_", "msup": "^", "msubsup": "_^", "mfrac": "/", "mroot": "r", "mtr": "&"}
STRUCTURES |= {"munder": "_", "mover": "^", "munderover": "_^"}


def plain(latex):
    return re.sub(r"[\W_]", "", fold(printed_form(latex)))


def split(latex, separator):
    """At the separators that stand outside every group and inner table."""
    parts, depth = [""], 0
    for token in re.findall(r"\\[a-zA-Z]+|\\.|.", latex, re.DOTALL):
        depth += (token in ("{", r"\begin")) - (token in ("}", r"\end"))
        if token == separator and depth <= 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def true_cells(latex):
    """Each cell's rows, columns and text."""
    body = re.search(
        rf"\\begin\{{tabular\}}{OPTION}{GROUP}(.*)\\end\{{tabular\}}", latex, re.DOTALL
    )
    for row, line in enumerate(split(body[1], "\\\\") if body else ()):
        column = 0
        for cell in split(re.sub(r"^\[[^\]]*\]", "", line), "&"):
            spans = {"row": 1, "column": 1} | {way: int(n) for way, n in SPAN.findall(cell)}
            top, height = min(row, row + spans["row"] + 1), abs(spans["row"])
            text = plain(STYLE.sub("", SPAN.sub("", cell)))
            yield range(top, top + height), range(column, column := column + spans["column"]), text


def read_cells(table):
    for cell in table.data.table_cells:
        rows = range(cell.start_row_offset_idx, cell.end_row_offset_idx)
        columns = range(cell.start_col_offset_idx, cell.end_col_offset_idx)
        yield rows, columns, plain(cell.text.replace("%", "").replace("&", ""))


def with_neighbours(cells):
    cells = [cell for cell in cells if cell[2]]
    grid = {(row, column): text for rows, own, text in cells for row in rows for column in own}
    for rows, columns, text in cells:
        left = (grid.get((rows[0], column)) for column in reversed(range(columns[0])))
        above = (grid.get((row, columns[0])) for row in reversed(range(rows[0])))
        yield text, next(filter(None, left), ""), next(filter(None, above), "")


def shape(node):
    parts = [shape(child) for child in node if child.tag != "mphantom"]
    if node.tag == "mtable" and len(node) == 1:  # an alignment of one line
        return "".join(map(shape, node[0]))
    if node.tag in STRUCTURES:
        first, *others = parts or [""]
        if node.tag == "mtr":
            return f"&<{''.join(parts)}>"
        if node.tag in ("mfrac", "mroot"):
            return f"{STRUCTURES[node.tag]}<{','.join(parts)}>"
        marks = zip(STRUCTURES[node.tag], others, strict=False)
        return first + "".join(f"{mark}<{part}>" for mark, part in marks)
    text = unicodedata.normalize("NFKC", html.unescape(node.text or ""))
    text = "".join(c if c.isalpha() else fold(c) for c in text) + "".join(parts)
    return f"r<{text}>" if node.tag == "msqrt" else text


def formulas(markdown):
    for found in FORMULA.finditer(markdown):
        yield found[1] or found[2]


def canonical(latex):
    if not parses(latex):
        return latex
    return (
        shape(convert_to_element(latex)).replace("^<'>", "'").replace("\u2223", "|").rstrip(".,;")
    )


def score(labels, stem):
    parts, document = json.loads(labels.read_text()), DoclingDocument.load_from_json(f"{stem}.json")
    tables = [part["data"] for part in parts if part["type"] == "table"]
    cells = Counter(cell for table in tables for cell in with_neighbours(true_cells(table)))
    read = Counter(c for t in document.tables for c in with_neighbours(read_cells(t)))
    true = (f for part in parts if "formula" in part["type"] for f in formulas(part["data"]))
    wanted = Counter(map(canonical, true))
    written = list(formulas(Path(f"{stem}.md").read_text())) if wanted else []
    return {
        "cells": cells,
        "wrong cells": cells - read,
        "formulas": wanted,
        "wrong formulas": wanted - Counter(map(canonical, written)),
        "formulas that do not parse": Counter(latex for latex in written if not parses(latex)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("outputs", type=Path, nargs="+")
    args = parser.parse_args()
    files = sorted(args.folder.glob("*.json"))
    shared = [file for file in files if all((out / file.name).exists() for out in args.outputs)]
    print(f"{len(shared)} of {len(files)} pages are in every output")
    for output in args.outputs:
        total = Counter()
        for labels in shared:
            counts = {
                name: own.total() for name, own in score(labels, output / labels.stem).items()
            }
            print(f"  {labels.stem}: {counts['wrong cells'] + counts['wrong formulas']} wrong")
            total.update(counts)
        print(f"{output}:", ", ".join(f"{count} {name}" for name, count in total.items()))


if __name__ == "__main__":
    main()

"""Draw docs/sample.pdf, a page with a title, prose, a list, a table and a chart."""

import sys

from reportlab.graphics.charts.barcharts import VerticalBarChart
from reportlab.graphics.shapes import Drawing
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer, Table

ROWS = [
    ["Paper", "Width (pt)", "Height (pt)", "Pixels at scale 2"],
    ["A5", "420", "595", "840 x 1191"],
    ["A4", "595", "842", "1191 x 1684"],
    ["Letter", "612", "792", "1224 x 1584"],
]


def main(path):
    styles = getSampleStyleSheet()
    body, heading = styles["BodyText"], styles["Heading2"]
    chart = VerticalBarChart()
    chart.data, chart.categoryAxis.categoryNames = [[1.0, 2.0, 1.9]], ["A5", "A4", "Letter"]
    chart.x, chart.y, chart.width, chart.height, chart.valueAxis.valueMin = 90, 20, 260, 130, 0
    chart.bars[0].fillColor = colors.steelblue
    story = [
        Paragraph("From Pages to Pixels", styles["Title"]),
        Paragraph(
            "A PDF measures its pages in points, but a vision model reads pixels. The scale says "
            "how many pixels stand for one point. Because an image has a whole number of pixels, "
            "the scale that takes effect differs a little from the one that was asked for.",
            body,
        ),
        Paragraph("Three steps", heading),
        Paragraph("Render the page as an image.", styles["Bullet"], bulletText="\u2022"),
        Paragraph("Let the model read the image.", styles["Bullet"], bulletText="\u2022"),
        Paragraph("Map each box back to the page.", styles["Bullet"], bulletText="\u2022"),
        Paragraph("Common paper sizes", heading),
        Table(
            ROWS,
            style=[
                ("GRID", (0, 0), (-1, -1), 0.5, "grey"),
                ("FONT", (0, 0), (-1, 0), "Helvetica-Bold"),
            ],
        ),
        Spacer(1, 30),
        Drawing(440, 160, chart),
        Paragraph("Figure 1. Megapixels of each paper size at scale 2.", styles["Italic"]),
    ]
    SimpleDocTemplate(path, pagesize=A4, title="From Pages to Pixels", invariant=True).build(story)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "docs/sample.pdf")

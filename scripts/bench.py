"""Time vlmkit and Docling on the same PDFs, as whole processes with warm model caches.

    python scripts/bench.py PDF... -p PRESET --docling PYTHON

PYTHON is the interpreter of an environment that has `docling[vlm]`. Run nothing else meanwhile.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from score import page_scores

from vlmkit import Settings


def measure(command):
    """Wall seconds, and the peak of the memory that a process and its children hold together."""
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.2)
        if process.returncode:
            log.seek(0)
            print(log.read()[-2000:], file=sys.stderr)
    return time.perf_counter() - started, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pdfs", type=Path, nargs="+")
    parser.add_argument("-p", "--preset", required=True)
    parser.add_argument("--docling", metavar="PYTHON")
    parser.add_argument(
        "--docling-dtype",
        default="float32",
        help="bfloat16, Docling's default, is quicker only on a CPU with instructions for it",
    )
    parser.add_argument("--truth", type=Path, help="for one scan, a PDF with its text layer")
    args = parser.parse_args()

    vlmkit = sys.executable, "-m", "vlmkit"
    subprocess.run([*vlmkit, "model", "export", args.preset, "--device", "cpu"], check=True)
    commands = {"vlmkit": [*vlmkit, "convert", "-p", args.preset, "--device", "cpu"]}
    if args.docling:
        peer = Path(__file__).with_name("run_docling.py")
        commands["Docling"] = [
            args.docling,
            peer,
            args.preset,
            args.docling_dtype,
            Settings().cores,
        ]

    times = {}
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as output:
            times[name], peak = measure([*command, *args.pdfs, "-o", output])
            scores = [
                score
                for pdf in args.pdfs
                for score in page_scores(args.truth or pdf, Path(output, f"{pdf.stem}.json"))
            ]
        print(
            f"{name:8} {times[name] / len(scores):6.1f} s/page, "
            f"{times[name] / times['vlmkit']:.2f} times vlmkit's, {peak / 1e9:.2f} GB at peak, "
            f"word F1 {sum(scores) / len(scores):.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Scripts that reach into the engine, and so break when it changes."""

import re
import sys

from scripts import bench_host


def test_the_host_benchmark_replays_a_conversion(run, pdf, monkeypatch, capsys):
    run("convert", pdf, "-p", "hello", "--to", "raw", "-o", "raw")
    monkeypatch.setattr(sys, "argv", ["bench_host.py", "hello", ".", "raw"])
    bench_host.main()
    figures = re.search(r"WHOLE +([\d.]+) ms.*\n.* ([\d.]+) pages/s", capsys.readouterr().out)
    assert min(map(float, figures.groups())) > 0

#!/usr/bin/env python3
"""Draws the results of bench.py --json: chart.py PICTURE.svg RESULTS.json..."""

import json
import statistics
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def draw(axes, device, rows):
    sets = list(dict.fromkeys(row["set"] for row in rows))
    for place, name in enumerate(sets):
        ratios = [row["ratio"] for row in rows if row["set"] == name]
        axes.barh(place, statistics.geometric_mean(ratios) - 1, 0.6, left=1, color="#9ecae1")
        axes.plot(ratios, [place] * len(ratios), "|", color="#08306b")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(sets)), sets)
    axes.invert_yaxis()
    axes.set(title=device, xlabel="peer's time over ours")


def main(picture, *results):
    devices = {}
    for path in results:
        report = json.loads(Path(path).read_text())
        devices.setdefault(report["device"], []).extend(report["rows"])
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": ""}
    size = (4.5 * len(devices), 3.6)
    figure, grid = plt.subplots(1, len(devices), figsize=size, layout="constrained", squeeze=False)
    for axes, (device, rows) in zip(grid[0], devices.items(), strict=True):
        draw(axes, device, rows)
    figure.savefig(picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Draws the README's picture. Run `insulab run demo`, then `python docs/generate_pictures.py`."""

import sys
from pathlib import Path

import insulab
from insulab.analysis import plots

if __name__ == "__main__":
    run = insulab.open_run(sys.argv[1] if sys.argv[1:] else "runs/demo")
    plots.best_so_far(run, "evolve").savefig(Path(__file__).parent / "pictures/evolve.png", dpi=90)

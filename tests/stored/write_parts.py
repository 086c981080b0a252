"""Store the parts of a result that users keep on their own: python -m tests.stored.write_parts NAME."""

import pickle
import sys
from pathlib import Path

import dre_cvx as dre

from .write import arrays, dirty_frames

PIECES = ("scores", "weights", "u", "gradient", "hessian", "objective", "scores_q", "weights_q")


def parts():
    dirty, both = (
        dre.fit(*dirty_frames(), penalty=None),
        dre.TwoSidedProblem(*arrays(), 0.9, 0.8, dre.L2(0.1)),
    )
    margins = dre.margins({"plan": {"basic": 0.4, "plus": 0.6}})
    shown = [dirty.summary(), dirty.set_aside, dirty.certificate, dirty.history, dirty.nu_curve, margins]
    return shown, both.at([0.3, -0.2])


if __name__ == "__main__":
    shown, pieces = parts()
    with (Path(__file__).parent / f"{sys.argv[1]}.parts").open("xb") as file:
        pickle.dump((shown, list(map(repr, shown)), pieces, [getattr(pieces, name) for name in PIECES]), file)

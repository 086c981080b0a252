"""Claims as numerical checks that can fail: those of the paper's appendix, and your own.

Each function returns a `Report`. A claim is verified only if the data meet its hypotheses, its tests hold,
the same tests fail under every negative control, and a short search finds no counterexample. That is evidence and
no proof. `verify` runs them all. State your own with `claim`, and try harder to refute it with `counterexample`.

Equations (5)-(9), (11), Algorithm 1 and Assumptions 1-5, and hence the theorems' statements, are
reconstructed from the appendix's proofs and the authors' demo.

>>> import dre_cvx as dre
>>> dre.claims.lemma_2().verdict
'verified'
"""

from .curvature import lemma_1, theorem_1
from .duality import footnote, kkt_conditions, no_duality_gap, proposition_1
from .rates import theorem_2, theorem_3
from .report import Report
from .search import Search
from .stating import claim
from .steps import at_most, control, equal, given, given_maximiser, plot, rate
from .suite import Summary, counterexample, verify
from .svm import proposition_2, proposition_2_exact
from .trimming import lemma_2, lemma_3, lemma_4

__all__ = [
    "verify",
    "counterexample",
    "claim",
    "given",
    "given_maximiser",
    "equal",
    "at_most",
    "rate",
    "control",
    "plot",
    "proposition_1",
    "kkt_conditions",
    "footnote",
    "no_duality_gap",
    "proposition_2",
    "proposition_2_exact",
    "lemma_1",
    "theorem_1",
    "lemma_2",
    "theorem_2",
    "lemma_3",
    "lemma_4",
    "theorem_3",
    "Report",
    "Summary",
    "Search",
]

"""Designs stored in formats 0 and 1, brought up to date so that they give the answers that they had."""

from dataclasses import replace
from typing import Any

import numpy as np

from .design import Design
from .support import LeftOut, Reason, Region, Support

_REASONS = {
    "empty": Reason.EMPTY,
    "decay=True left it no weight": Reason.FADED,
    "a gap sets it apart from the other values": Reason.FAR,
}


def migrated_design(design: Design, sizes: tuple[int, int]) -> Design:
    """Format 1 took far rows for deleted ones, so they have no share. Only the one-sided groups had one."""
    stored: Any = design.support
    if "fences" not in vars(stored):
        return design
    nobody = np.zeros(0, dtype=np.intp)
    groups = [LeftOut(Reason.FAR, (nobody, nobody), region=fence) for fence in stored.fences]
    regions, vanished = iter(stored.regions), 1 - stored.share
    for group in stored.left_out:
        rows = (nobody, group.rows) if group.sample else (group.rows, nobody)
        if group.reason in _REASONS:
            groups.append(LeftOut(_REASONS[group.reason], rows, group.column))
            continue
        face, share = next(regions), len(group.rows) / sizes[group.sample]
        region = Region(face.columns, face.normal, face.level, expanded=True)
        groups.append(
            LeftOut(Reason.ONE_SIDED, rows, group.column, region, (0, share) if group.sample else (share, 0))
        )
    scale = vanished / (sum(group.shares[1] for group in groups) or 1)
    groups = [replace(group, shares=(group.shares[0], scale * group.shares[1])) for group in groups]
    return replace(design, support=Support(tuple(groups), None, stored.decay, stored.omega))

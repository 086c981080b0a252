"""Redraw the README's picture: python docs/picture.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import dre_cvx as dre

figure, axes = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
for ax, nu in zip(axes, (1, 0.8), strict=True):
    dre.plots.figure_6(nu=nu, ax=ax)
figure.savefig(Path(__file__).with_name("outliers.png"), dpi=90)

"""Where the methods meet the oracle: one problem, or a grid of them."""

from .attempts import certified
from .paths import grid, lambda_grid, lambda_max, path, varied, with_lambda
from .single import certify, solve

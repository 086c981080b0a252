"""`explore`: a certified fit behind sliders, for Jupyter."""

from .controls import explore

"""Every constant on which an automatic choice of `fit` rests, with its reason."""

# How many rows are enough.
FEW = 5  # rows cannot stand for a population: the noise in their share is about half of it
ROWS_A_COEFFICIENT = 10  # regression's usual rule; with fewer, a fit is mostly noise without a ridge
EFFECTIVE_ROWS_A_COEFFICIENT = 2  # the same after reweighting; at 1, the weights would interpolate
LEAST_SHARE = 0.2  # of a sample that has to stay in the fit; with less it is no longer that sample's
LEAST_OVERLAP = 0.02  # of the held-out numerator; at two normals' 4.5 sd apart, nothing is left to compare

# Far rows.
FAR = 1.6  # a gap, as a ratio of distances from the median, which a cluster 6 sd out has; squared, if both tables do
FALSE_ALARM = 0.05  # the chance that a clean table shows a gap, or lacks a level, by luck
ONCE_DIRTY = 5  # times that, in a second look at a table that has shown some far rows
MOST_FAR = 0.4  # of the pooled rows; nearer to half, there is no telling which part is the bulk
STRAGGLERS = 0.1  # rows that a gap may hold for each row beyond it, as errors of units leave some there
TAIL_ROWS = 30  # measure a tail's weight to 20%, and still lie in the tail of a few hundred rows
USUAL_TAIL = 0.3  # Hill's index, between a normal's and an income's; it counts as FEW more rows
MOSTLY = 0.85  # of a column at one value; below that, its other values are too many to leave out of δ
FARTHEST = 0.01  # of the rows give the direction of a far cluster; a smaller cluster still dominates them

# Trimming.
EVIDENCE = 3.2  # standard errors; the best of the cuts passes it in under 5% of clean samples, at any overlap
CUTS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)  # shares of outliers that are looked for
MISFIT_LIMIT = 4.0  # the Anderson-Darling distance that a true model passes 99 times in 100
PRICE = 10.0  # of trimming, in multiples of the least misfit: a flat curve or a wrong model gains less

# Cross-validation.
LAMBDAS = 16  # on the grid: steps of about 2 for a ridge, which the held-out score hardly tells apart
PATIENCE = 3  # values of λ past the best so far, as one or two can be worse by noise
WIDTHS = (2.0, 1.0, 0.5, 0.25)  # multiples of a kernel's default width, the median heuristic

# Limits on the work, past which an answer hardly changes.
SAMPLED = 10_000  # rows that stand for a longer table: they place a share to half a percent
BINS = 100  # of the scores, or values of ν: finer than a share can be estimated
MOST_COLUMNS = 400  # that are worked on together only to inform a choice, at a cost of their square
MOST_FITS = 8  # in the search for ν, which settles in two to four

"""The truth about a `hostile.Case`, in MPFR's arbitrary precision, with none of the package's arithmetic.

A guess says which rows are tied and which limits bind. Newton's method then solves the optimality conditions to
40 digits, and their inequalities are checked, so a wrong guess gives no answer rather than a wrong one.
"""

import gmpy2
import numpy as np
from gmpy2 import mpfr


def exact(values):
    return np.frompyfunc(mpfr, 1, 1)(values)


exp = np.frompyfunc(gmpy2.exp, 1, 1)


def digits_for(case):
    """A context with enough digits for the case's largest live entry."""
    largest = max(np.abs(case.P[case.a > 0]).max(), np.abs(case.Q[case.b > 0]).max(), 1)
    return gmpy2.context(precision=430 + 2 * int(np.log2(largest)))


class Side:
    def __init__(self, case, k):
        samples = [(case.P, case.a), (case.Q, case.b)]
        (X, a), (Y, b) = samples[k], samples[1 - k]
        self.live, sign = a > 0, 1 - 2 * k
        self.X, self.Y = exact(sign * X[a > 0]), exact(sign * Y[b > 0])
        self.a, self.b = (exact(w[w > 0]) / sum(exact(w)) for w in (a, b))
        self.nu, self.t0 = (None if value is None else mpfr(str(value)) for value in case.rules[k])

    def at(self, delta):
        """The rows' and the reference rows' log-ratios, and u."""
        scores = self.Y @ delta
        top = max(scores)
        u = self.b * exp(np.maximum(scores - top, -(10**4)))
        log_normaliser = top + gmpy2.log(sum(u))
        return self.X @ delta - log_normaliser, scores - log_normaliser, u / sum(u)

    def trimmed_sum(self, scores):
        total, left = 0, self.nu
        for score, mass in sorted(zip(scores, self.a, strict=True)):
            total += min(mass, left) * score
            left = max(left - mass, 0) * (left - mass > 1e-100)
        return total

    def value(self, delta):
        z = self.at(delta)[0]
        return self.trimmed_sum(z) if self.t0 is None else self.a @ np.minimum(z - self.t0, 0)


def sides_of(case):
    return [Side(case, k) for k in range(len(case.rules))]


def lasso(case, delta):
    """The L1 terms' gradient, which is 0 at their kinks, and their Hessian."""
    l1, d = exact(case.l1), len(delta)
    gradient, H = l1 * np.sign(delta), exact(np.zeros((d, d)))
    if case.block is not None and (length := gmpy2.sqrt(sum((l1 * delta)[case.block] ** 2))):
        gradient[case.block] = inside = (l1**2 * delta / length)[case.block]
        H[np.ix_(case.block, case.block)] = (np.diag(l1[case.block] ** 2) - np.outer(inside, inside)) / length
    return gradient, H


def objective(case, sides, delta):
    return (
        sum(side.value(delta) for side in sides) - lasso(case, delta)[0] @ delta - exact(case.l2) @ delta**2
    )


def maximiser(case, sides, guess, weights):
    """A maximiser, from a nearby δ and its weights for each side; None if the guess at the active set is wrong."""
    d, delta = len(guess), exact(guess)
    signs, at_limit = np.sign(guess), np.abs(guess) > case.box * (1 - 1e-7)
    size = np.abs(guess * case.problem.spread)
    held = at_limit | ((case.l1 > 0) & (size < 1e-11) & ~_pinned(case, guess))
    block = np.zeros(d, dtype=bool) if case.block is None else case.block
    held[block] = held[block].all()
    delta[held] = exact(np.where(at_limit, signs * min(case.box, 1e300), 0))[held]
    on_ball, price = np.linalg.norm(guess) > case.ball * (1 - 1e-7), mpfr(0)
    shares = [
        np.minimum(w[side.live] / side.a.astype(float), 1) for side, w in zip(sides, weights, strict=True)
    ]
    tied = [(share > 0) & (share < 1 - 1e-11) for share in shares]
    w = [
        side.a * exact(np.where(t, share, share.round()))
        for side, share, t in zip(sides, shares, tied, strict=True)
    ]
    cuts = [
        side.t0 if side.nu is None else side.at(delta)[0][t.argmax()]
        for side, t in zip(sides, tied, strict=True)
    ]
    unknown = np.concatenate(
        [~held, [side.nu is not None and t.any() for side, t in zip(sides, tied, strict=True)]]
    )
    width, stiff = len(unknown), mpfr(10) ** 50
    for step in range(15):
        # In δ and the thresholds: the gradient, the curvature, and a row for each equality.
        gradient, H = exact(np.zeros(width)), exact(np.zeros((width, width)))
        slope, H[:d, :d] = lasso(case, delta)
        slope[~block] = exact(case.l1 * signs)[~block]
        gradient[:d] = -2 * (exact(case.l2) + price) * delta - slope * ~held
        H[range(d), range(d)] += 2 * (exact(case.l2) + price)
        rows, misses, sizes, margins = [], [], abs(gradient), []
        for k, side in enumerate(sides):
            z, _, u = side.at(delta)
            mean = u @ side.Y
            X, Y = side.X - mean, side.Y - mean
            gradient[:d] += w[k] @ X
            sizes[:d] += abs(w[k]) @ abs(X) + sum(w[k]) * (u @ abs(Y))
            H[:d, :d] += sum(w[k]) * (Y.T * u) @ Y
            gradient[d + k] = 0 if side.nu is None else side.nu - sum(w[k])
            margins.append(z - cuts[k])
            rows += [np.append(x, -1 * (np.arange(len(sides)) == k)) for x in X[tied[k]]]
            misses += list(margins[k][tied[k]])
        if on_ball:
            rows.append(np.append(-2 * delta, [0] * len(sides)))
            misses.append(mpfr(case.ball) ** 2 - delta @ delta)
        sizes[d:] = 1
        if (
            step
            and all(abs(gradient[unknown]) <= 1e-40 * sizes[unknown])
            and all(abs(miss) < 1e-40 for miss in misses)
        ):
            break
        # Stiff springs stand for the equalities, so that dependent ones do no harm.
        C, misses = np.array(rows, dtype=object).reshape(-1, width), np.array(misses, dtype=object)
        move = exact(np.zeros(width))
        move[unknown] = _solve(
            (H + stiff * C.T @ C)[unknown][:, unknown], (gradient - stiff * misses @ C)[unknown]
        )
        changes = list(-stiff * (misses + C @ move))
        delta = delta + move[:d]
        for k in range(len(sides)):
            cuts[k] += move[d + k]
            w[k][tied[k]] += np.array([changes.pop(0) for _ in range(tied[k].sum())], dtype=object)
        price += changes.pop() if on_ball else 0
    else:
        return None

    slack = 1e-35
    conditions = [price >= 0, delta @ delta <= case.ball**2 * (1 + mpfr(slack)), *(abs(delta) <= case.box)]
    conditions += [*(delta * signs >= 0)[(case.l1 > 0) & ~block], *(gradient[:d] * signs >= 0)[at_limit]]
    conditions += [
        *(abs(gradient[:d]) <= case.l1 + slack * sizes[:d])[held & ~at_limit],
        *(abs(gradient[d:]) < slack),
        sum((gradient[:d][block & held] / case.l1[block & held]) ** 2) <= 1 + mpfr(slack),
    ]
    for side, weights_, margin in zip(sides, w, margins, strict=True):
        top, bottom = (
            max(margin[weights_ > 0], default=-np.inf),
            min(margin[weights_ < side.a], default=np.inf),
        )
        conditions += [*(weights_ >= 0), *(weights_ <= side.a * (1 + mpfr(slack))), top <= bottom + slack]
        conditions += [top <= slack, bottom >= -slack] if side.nu is None else []
    return delta if all(conditions) else None


def _pinned(case, delta):
    """The coefficients that are tiny because a sentinel holds them there."""
    return np.abs(delta) * np.abs(np.vstack([case.P[case.a > 0], case.Q[case.b > 0]])).max(axis=0) > 1e-2


def _solve(matrix, right):
    """Elimination, with a little on the diagonal so that a free direction does not move."""
    n, rows = len(right), np.column_stack([matrix, right])
    for k in range(n):
        rows[k, k] += rows[k, k] * mpfr(2) ** (66 - gmpy2.get_context().precision) or 1
    for k in range(n):
        rows[k] /= rows[k, k]
        for other in set(range(n)) - {k}:
            rows[other] -= rows[k] * rows[other, k]
    return rows[:, -1]


def is_ray(case, sides, direction):
    """Exactly, or else as the rounding of a direction in several columns."""
    return any(_is_ray(case, sides, direction, rounding) for rounding in (0, 1e-12))


def _is_ray(case, sides, direction, rounding):
    """Whether the objective never falls along the direction, and has something to gain there.

    One column's direction is judged exactly. Several were rounded to float64, so a lead may be 1e-12 of its terms.
    """
    v = exact(direction)
    if case.l2[direction != 0].any() or min(case.box, case.ball) < np.inf:
        return False
    slope, varies, rounding = -lasso(case, v)[0] @ v, False, rounding * (np.count_nonzero(direction) > 1)
    for side in sides:
        front = side.Y[np.argmax(side.Y @ v)]
        lead, behind = ((X - front) @ v for X in (side.X, side.Y))
        lead[abs(lead) <= rounding * (abs(side.X) + abs(front)) @ abs(v)] = 0
        slope += side.trimmed_sum(lead) if side.t0 is None else min(min(lead), 0)
        varies |= min(behind) < 0
    return slope > 1e-100 or (slope >= -1e-100 and varies)

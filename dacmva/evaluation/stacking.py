"""Choosing among models by their out-of-fold likelihood, when there are few deaths to go by."""

import numpy as np

from dacmva.evaluation.time_grid import hazard_losses
from dacmva.evaluation.validation import ValidationScorer
from dacmva.util.arrays import Array

PLAUSIBLE_GAIN = 0.02  # the prior standard deviation of a real gain, as a share of the loss
PRIOR_STRENGTH = 8.0  # nats of evidence that the prior shares are worth
LEAST_SHARE = 0.04  # a smaller one is not worth a network in the saved model
STEPS = 60


def shrunk_loss(losses: Array, start: Array) -> float:
    """The starting configuration's mean loss, plus as much of the difference as is believable.

    The arguments are paired, by patient or by block. The noisier the difference, the less counts.
    """
    differences, prior = losses - start, (PLAUSIBLE_GAIN * start.mean()) ** 2 + 1e-12
    noise = differences.var(ddof=1) / len(differences) if len(differences) > 1 else 0
    # A loss is taken at face value: shrinking it would let an erratic model pass for a fair one.
    believed = prior / (prior + noise) if differences.mean() < 0 else 1
    return float(start.mean() + believed * differences.mean())


def stack(
    logits: Array, scorer: ValidationScorer, prior: Array, most: int | None
) -> tuple[Array, Array]:
    """Each model's share of an average of logits, and honest out-of-fold logits of that average.

    `logits` is models x patients x intervals, with the starting configuration first, and `prior`
    their relative shares before any outcome is seen. Beside the first, at most `most` models
    count, and with None the best one counts alone. Each fold's logits come from shares that were
    chosen without it.
    """
    at_risk, died = scorer.targets
    honest = np.empty(logits.shape[1:])
    for fold in np.unique(scorer.fold):
        held = scorer.fold == fold
        shares = _shares(logits[:, ~held], at_risk[~held], died[~held], prior, most)
        honest[held] = np.tensordot(shares, logits[:, held], 1)
    return _shares(logits, at_risk, died, prior, most), honest


def _shares(logits: Array, at_risk: Array, died: Array, prior: Array, most: int | None) -> Array:
    """The mode of the posterior under a Dirichlet prior, by exponentiated gradient descent."""
    losses = hazard_losses(logits, at_risk, died)
    ranked = np.argsort([shrunk_loss(own, losses[0]) for own in losses], kind="stable")
    chosen = ranked[:1] if most is None else np.append(0, ranked[ranked > 0][:most])
    logits, prior = logits[chosen], prior[chosen] / prior[chosen].sum()

    def objective(shares: Array) -> tuple[float, Array]:
        mixed = np.tensordot(shares, logits, 1)
        loss = hazard_losses(mixed, at_risk, died).sum() - PRIOR_STRENGTH * prior @ np.log(shares)
        slope = at_risk * (0.5 + 0.5 * np.tanh(mixed / 2)) - died
        return loss, np.tensordot(logits, slope, 2) - PRIOR_STRENGTH * prior / shares

    shares, rate, (loss, gradient) = prior, 1 / PRIOR_STRENGTH, objective(prior)
    for _ in range(STEPS):
        tried = shares * np.exp((-rate * (gradient - shares @ gradient)).clip(-2, 2))
        tried /= tried.sum()
        if (found := objective(tried))[0] <= loss:
            shares, (loss, gradient), rate = tried, found, 1.5 * rate
        else:
            rate /= 4
    result = np.zeros(len(losses))
    result[chosen] = np.where(shares >= min(LEAST_SHARE, shares.max()), shares, 0)
    return result / result.sum()

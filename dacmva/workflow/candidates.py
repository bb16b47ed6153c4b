"""Fitting every method on a problem, and choosing the model to promote, without test patients."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dacmva.evaluation.curves import Curves
from dacmva.evaluation.stacking import stack
from dacmva.methods.base import Fitted, Method
from dacmva.methods.ensemble import merged
from dacmva.methods.problem import Problem
from dacmva.methods.registry import ENSEMBLE
from dacmva.methods.stage import Runner
from dacmva.models.ensemble import blend
from dacmva.workflow.runner import StudyRunner

MOST_METHODS = 3  # in an ensemble, beside the one with the highest prior


@dataclass(frozen=True)
class Candidate:
    """A fitted method with its validation scores. `loss` is what models are compared by."""

    method: Method
    fitted: Fitted
    problem: Problem
    validation: dict[str, float]
    loss: float

    @classmethod
    def scored(cls, method: Method, fitted: Fitted, problem: Problem) -> "Candidate":
        if fitted.logits is None:
            return cls(method, fitted, problem, {}, np.inf)
        scorer = problem.scorer(method.has_input(problem))
        scores, notes = scorer(fitted.logits), list(fitted.notes)
        if scorer.flaw(scores):
            notes.append(
                "its validation Brier score is worse than Kaplan-Meier's, so trust its ranking "
                "more than its probabilities"
            )
        if "val_ctd" not in scores and not scorer.cross_validates:
            notes.append("validation has no comparable pair of patients, so the Brier score chose")
        return cls(method, replace(fitted, notes=notes), problem, scores, scorer.loss(scores))

    def predict(self, patients: pd.Index) -> Curves:
        """Test patients take the path that `dacmva predict` takes, from what the method reads."""
        problem, model, reads = self.problem, self.fitted.model, self.method.reads
        if self.fitted.predict or not model:
            assert self.fitted.predict, f"{self.method.name} gave neither a model nor `predict`"
            return self.fitted.predict(patients)
        names = {
            "everything": problem.modalities,
            "source": [str(problem.source)],
            "covariates": [],
        }
        modalities = names.get(reads, [problem.scarce])
        return model.curves(
            problem.profiles(patients, modalities, reads in ("everything", "covariates"))
        )[0]


class Ensemble(Method):
    """The models of several methods, averaged with these `shares`."""

    name, description = ENSEMBLE, "the methods' models, averaged by their out-of-fold likelihood"

    def __init__(self, members: list[Candidate], shares: dict[str, float]) -> None:
        self.members, self.shares, self.control = members, shares, members[0].method.control

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        fits = {member.method.name: member.fitted for member in self.members}
        model = blend({name: fit.model for name, fit in fits.items() if fit.model}, self.shares)
        note = f"it averages {', '.join(f'{share:.0%} {n}' for n, share in self.shares.items())}"
        return Fitted(model, notes=[note], recipe=merged(*(fit.recipe for fit in fits.values())))


def fit_all(
    runner: StudyRunner, problem: Problem, methods: list[Method]
) -> tuple[list[Candidate], Candidate | None]:
    """Every method, then their ensemble if they have one; and the candidate to promote."""
    whole = problem if problem.mp is None else problem.with_mp(None)

    def fit(method: Method) -> Candidate:
        own = whole if method.unmasked else problem
        return Candidate.scored(method, method.fit(own, runner), own)

    candidates = runner.together(fit, methods)
    rivals = [c for c in candidates if c.fitted.model and not c.method.baseline]
    validated = [
        c for c in rivals if c.validation and c.method.reads == "scarce" and not c.method.unmasked
    ]
    if len(validated) < 2 or problem.settings.paper:
        return candidates, min(rivals, key=lambda candidate: candidate.loss, default=None)

    validated.sort(key=lambda candidate: -candidate.method.prior)
    logits = np.array([candidate.fitted.logits for candidate in validated])
    prior = np.array([candidate.method.prior for candidate in validated], float)
    shares, honest = stack(logits, problem.scorer(), prior, MOST_METHODS)
    fixed = np.array([runner.options.file.shares.get(c.method.name, 0) for c in validated], float)
    if fixed.any():
        shares, honest = fixed / fixed.sum(), np.tensordot(fixed / fixed.sum(), logits, 1)
    members = [candidate for candidate, share in zip(validated, shares, strict=True) if share]
    if len(members) == 1:
        return candidates, members[0]
    method = Ensemble(
        members,
        dict(zip((c.method.name for c in members), shares[shares > 0].tolist(), strict=True)),
    )
    ensemble = Candidate.scored(
        method, replace(method.fit(problem, runner), logits=honest), problem
    )
    return [ensemble, *candidates], ensemble

"""`auto` as one trial: cross-validate it, fit it on everyone, and export its networks."""

import numpy as np

from dacmva.evaluation.time_grid import TimeGrid
from dacmva.evaluation.validation import ValidationScorer
from dacmva.methods.auto.fits import Targets, hazard_ridge, newton
from dacmva.methods.auto.learner import Learned, Patients, Score, learn, rows_of
from dacmva.methods.auto.views import VIEWS, fit_view
from dacmva.models.network import Layer, Network
from dacmva.nn.trainer import OneShotTrainer, TrialResult, out_of_fold_result
from dacmva.util.arrays import Array, Arrays, nest

A_WEIGHT, A_WEIGHT_ERROR = 0.7, 0.25  # the prior for what A adds when a patient has both

Views = dict[str, dict[str, Network]]  # by modality, then by name


class AutoTrainer(OneShotTrainer):
    """Data, with a row for every training and validation patient: `a`, `b`, `has_a`, `has_b`,
    `covariates`, `time`, `event` and `fold`; then what `ValidationScorer` reads.

    It exports networks named as a model's members, the numbers that weigh them, and the
    cross-validated `logits` of the patients with B.
    """

    def fit(self, seed: int) -> tuple[Arrays, TrialResult]:
        fold, (views, patients) = self.data["fold"], self.look(seed)
        scorer = ValidationScorer(self.data)
        logits = np.zeros(scorer.targets[0].shape)
        for number in np.unique(scorer.fold):
            learned = learn(patients[fold != number])
            scores = learned.student(rows_of(patients.b, fold == number))
            logits[scorer.fold == number] = scores[:, None] + learned.baseline
        return {"logits": logits} | self.members(views, patients), out_of_fold_result(
            scorer, logits
        )

    def look(self, seed: int) -> tuple[Views, Patients]:
        """Each modality's views, and the patients as seen through them."""
        data = self.data
        views = {m: self._views(m, seed) for m in ("ab" if data["a"].size else "b")}
        a, b = (self._columns(m, views.get(m, {})) for m in "ab")
        targets = Targets(*TimeGrid(data["edges"]).targets(data["time"], data["event"]))
        return views, Patients(a, b, data["has_a"], data["has_b"], targets)

    def members(self, views: Views, patients: Patients) -> Arrays:
        """The fit on every patient."""
        learned, covariates = learn(patients), self.data["covariates"]
        arrays = _member("baseline", Layer(np.empty((0, len(learned.baseline))), learned.baseline))
        arrays |= _score_members("b", views["b"], learned.student)
        if learned.teacher:
            arrays |= _score_members("a", views["a"], learned.teacher)
            arrays |= _both_modalities(patients, learned.teacher, learned.student)
            if covariates.shape[1]:
                arrays |= _with_covariates(covariates, patients.targets, learned)
        return arrays

    def _views(self, modality: str, seed: int) -> dict[str, Network]:
        x, rows = self.data[modality], np.flatnonzero(self.data[f"has_{modality}"])
        return {name: fit_view(name, x, rows, seed) for name in VIEWS}

    def _columns(self, modality: str, views: dict[str, Network]) -> Arrays:
        has, columns = self.data[f"has_{modality}"], {}
        for name, view in views.items():
            x = self.data[modality]
            present = view(x if has.all() else x[has])
            columns[name] = np.zeros((len(has), present.shape[1]))
            columns[name][has] = present
        return columns


def _member(name: str, *layers: Layer) -> Arrays:
    return nest(f"members.{name}", Network(layers).arrays())


def _score_members(modality: str, views: dict[str, Network], score: Score) -> Arrays:
    """Each view with its weights folded into its last layer, which leaves one output."""
    arrays: Arrays = {}
    for name, view in views.items():
        *body, last = view.layers
        weights, bias = score.weights[name][:, None], score.bias / len(views)
        arrays |= _member(
            f"{modality}_{name}", *body, Layer(last.weight @ weights, last.bias @ weights + bias)
        )
        arrays[f"shares.{modality}_{name}"] = np.array(score.shares[name])
    return arrays


def _both_modalities(patients: Patients, teacher: Score, student: Score) -> Arrays:
    """B's score, plus most of whatever A's score says that B's does not."""
    from_a = teacher.held_out[patients.has_b[patients.has_a]]
    from_b = student.held_out[patients.has_a[patients.has_b]]
    overlap = from_a @ from_b / (from_b @ from_b + 1e-9)
    news, targets = from_a - overlap * from_b, patients.targets[patients.has_a & patients.has_b]
    change = newton(news[:, None], targets, from_b + A_WEIGHT * news, A_WEIGHT_ERROR**-2)[0]
    weight = np.clip(A_WEIGHT + change[0], 0, 1)
    return {"both.a": np.array(weight), "both.b": np.array(max(0, 1 - weight * overlap))}


def _with_covariates(covariates: Array, targets: Targets, learned: Learned) -> Arrays:
    """Covariates and the omics score overlap, so the score's weight is fitted beside theirs."""
    z = np.column_stack([covariates, learned.held_out])
    scale = 1 / np.sqrt(z.var(axis=0).sum())
    fit = hazard_ridge(z * scale, targets, learned.held_out)
    baseline = newton(z[:, :0], targets, learned.held_out + fit.held_out, 1)[1]
    weights = fit.weights * scale
    layer = Layer(np.repeat(weights[:-1, None], len(baseline), axis=1), baseline)
    return _member("covariates", layer) | {"omics_weight": np.array(1 + weights[-1])}

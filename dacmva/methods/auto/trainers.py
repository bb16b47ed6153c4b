"""The closed form's trials. Their data have a row for every patient, unless it says otherwise."""

from dataclasses import replace

import numpy as np

from dacmva.evaluation.time_grid import hazard_losses
from dacmva.evaluation.validation import ValidationScorer
from dacmva.methods.auto.fits import Outcomes
from dacmva.methods.auto.learner import learn, teacher_on, teaching_columns
from dacmva.methods.auto.settings import StudentSettings
from dacmva.methods.auto.student import Input, Teacher, learn_student
from dacmva.models.network import Network
from dacmva.nn.trainer import OneShotTrainer, TrialResult, out_of_fold_result
from dacmva.util.arrays import Arrays, nest


class InputsTrainer(OneShotTrainer):
    """Data: `at_risk` and `died`; `has` (inputs x patients), and `x.N` for those who have input N;
    the number of the `scarce` input; and `train`, which says whom each fold may learn from and
    has a last row for the final model.

    It exports the networks `alone.N` and `part.N`, which give what is added to the `life_table`'s
    logits, and their `covariance`. For the scarce input's search it exports the teacher's
    `columns`, and its `scores` for each row of `train`.
    """

    def fit(self, seed: int) -> tuple[Arrays, TrialResult]:
        data, settings = self.data, StudentSettings()
        outcomes = Outcomes.of(data["at_risk"], data["died"])
        inputs = [
            Input.seen(data[f"x.{n}"], has, settings, seed) for n, has in enumerate(data["has"])
        ]
        learned = learn(inputs, outcomes, settings)
        arrays = {"life_table": outcomes.life_table, "covariance": learned.covariance}
        for kind, students in (("alone", learned.alone), ("part", learned.parts)):
            for number, (one, student) in enumerate(zip(inputs, students, strict=True)):
                added = replace(student, baseline=student.baseline - outcomes.life_table)
                arrays |= nest(f"{kind}.{number}", added.network(one.view, outcomes).arrays())
        columns = teaching_columns(inputs[int(data["scarce"])], inputs, outcomes)
        scores = [teacher_on(columns, outcomes.only(known)).scores for known in data["train"]]
        arrays |= {"columns": columns.astype(np.float32), "scores": np.array(scores)}
        loss = float(
            hazard_losses(learned.logits, outcomes.at_risk, outcomes.died)[outcomes.known].mean()
        )
        return arrays, TrialResult(loss, None, {"leave_one_out_nll": loss})


class StudentTrainer(OneShotTrainer):
    """Data: `at_risk` and `died`; `has`, and `x` for those who have the scarce modality; `train`,
    `columns` and `scores` as above; each patient's `fold`; and what `ValidationScorer` reads.

    It exports the `hazards` network from everyone, and the held-out patients' `logits`.
    """

    def fit(self, seed: int) -> tuple[Arrays, TrialResult]:
        data, scorer = self.data, ValidationScorer(self.data)
        *by_fold, whole = (self.network(fold, seed) for fold in range(len(data["train"])))
        logits = np.zeros(scorer.targets[0].shape)
        for fold, network in enumerate(by_fold):
            logits[scorer.fold == fold] = network(data["x"][data["fold"][data["has"]] == fold])
        return {"logits": logits} | nest("hazards.0", whole.arrays()), out_of_fold_result(
            scorer, logits
        )

    def network(self, fold: int, seed: int) -> Network:
        """The student of one fold, which sees neither the outcomes nor the values of the others."""
        data, settings, train = self.data, StudentSettings.of(self.config), self.data["train"][fold]
        outcomes = Outcomes.of(data["at_risk"], data["died"]).only(train)
        one = Input.seen(data["x"][train[data["has"]]], data["has"] & train, settings, seed)
        teacher = Teacher(data["columns"].astype(float), data["scores"][fold])
        return learn_student(one, outcomes, teacher, settings).network(one.view, outcomes)

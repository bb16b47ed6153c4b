"""Real searches of the scripted trainer, without a cohort."""

from pathlib import Path

from dacmva import Budget, Stage
from dacmva.report.progress import Progress
from dacmva.search.trial_set import Proposal
from dacmva.settings import Settings
from dacmva.workflow.runner import SearchOptions
from dacmva.workflow.session import open_session


class Scripted(Stage):
    """The names in `space` reach a trial's configuration as `options.NAME`."""

    name, metric, rungs = "test", "val_cm", (1 / 6, 1 / 2)
    trainer = "tests.scripted_trainer:ScriptedTrainer"

    def __init__(self, key, space=None, trials=1, epochs=1, **traits):
        self.id, self.space = key, {"options": space or {}}
        self.budgets = {"standard": Budget(trials, epochs)}
        vars(self).update(traits)

    def data(self, problem, runner, upstream):
        return {}

    def key(self, problem, runner):
        return ""

    def tags(self, problem):
        return {}

    def rows(self, problem):
        return 1


def asking(stage, **settings):
    return SearchOptions(Settings(**settings), [stage], [stage.name])


def scripted_session(folder, stage=None, quiet=True, **settings):
    return open_session(
        Path(folder), asking(stage or Scripted(""), **settings), Progress(quiet), {}
    )


def train(runner, key, configs=({},), epochs=1):
    proposals = [Proposal(config, 0) for config in configs]
    return runner.train(Scripted(key), None, "test", key, dict, proposals, epochs)

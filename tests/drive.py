"""Run a scripted search as a program: python -m tests.drive STUDY SETTINGS CONFIG TRIALS EPOCHS"""

import json
import sys
from pathlib import Path

from dacmva.search.search import Search
from dacmva.search.space import Parameter
from dacmva.search.task import Plan, Task
from dacmva.settings import Settings
from dacmva.workflow.session import Session

if __name__ == "__main__":
    settings, config, trials, epochs = map(json.loads, sys.argv[2:])
    session = Session(Path(sys.argv[1]), Settings(**settings), ())
    space = {name: Parameter.fixed(value) for name, value in config.items()}
    space["x"] = Parameter(low=0.0, high=1.0, start=0.5)
    plan = Plan(
        trials,
        epochs,
        space,
        session.settings.scheduler or "none",
        seconds=session.settings.seconds,
    )
    with session.open({}):
        task = Task("test", "tests.scripted:ScriptedTrainer", "key", dict, {})
        session.complete(Search(session.ledger, task, "key", plan, 0), "key", plan.to_json())

"""Run a scripted search as a program: python -m tests.drive STUDY SETTINGS CONFIG TRIALS EPOCHS"""

import json
import sys

from tests.scripted import Scripted, scripted_session

if __name__ == "__main__":
    settings, config, trials, epochs = map(json.loads, sys.argv[2:])
    stage = Scripted("key", config | {"x": {"low": 0.0, "high": 1.0}}, trials, epochs)
    settings = {"scheduler": "none", "sampler": "random", "quiet": False} | settings
    with scripted_session(sys.argv[1], stage, **settings) as runner:
        runner.search(stage, None)

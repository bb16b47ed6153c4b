"""Search one of our stages with Ray Tune's own Tuner, scheduler and searcher.

Run it with `python examples/stock_tuner.py`.
"""

from pathlib import Path

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

import dacmva

if __name__ == "__main__":
    cohort = dacmva.simulate(patients=400, features_a=30, features_b=20).cohort
    study = dacmva.Study(cohort, "runs/stock-tuner", mp=70, budget="quick", epochs=12)
    with dacmva.private_ray():  # or ray.init(), for a cluster of your own
        trainable, space = study.trainable("vae-b")
        results = tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(
                metric="loss",
                mode="min",
                num_samples=4,
                scheduler=ASHAScheduler(grace_period=2),
                search_alg=OptunaSearch(seed=0),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=str(Path("runs/ray").resolve()), verbose=0),
        ).fit()
    best = results.get_best_result()
    print(f"best loss {best.metrics['loss']:.3f} with {best.config}")

"""Spaces, ASHA, the sampler, and real searches on a real Ray."""

import math

import numpy as np
import pytest
from optuna.trial import TrialState
from threadpoolctl import threadpool_info

import dacmva
from dacmva.search.asha import rung_epochs, survives
from dacmva.search.journal import Journal, Trial
from dacmva.search.promotion import Promotion
from dacmva.search.ray.cluster import Allocation, Request, allocate
from dacmva.search.sampler import Sampler
from dacmva.search.search import Search
from dacmva.search.space import Parameter, load_spaces
from dacmva.search.task import Plan, Task
from dacmva.search.trial_set import TrialSet
from dacmva.settings import Settings
from dacmva.training.survival import SurvivalTrainer
from dacmva.workflow.session import Session
from tests.support import trainer_data

SCRIPTED = "tests.scripted:ScriptedTrainer"


def spaces(tmp_path, text):
    (tmp_path / "space.yaml").write_text(text)
    return load_spaces(tmp_path / "space.yaml", paper=False)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    session = Session(tmp_path_factory.mktemp("study"), Settings(quiet=True, max_concurrent=1), ())
    with session.open({}):
        yield session


def search(session, name, space, trials, epochs=6, scheduler="none", **task):
    task, plan = (
        Task("test", SCRIPTED, name, dict, {}, **task),
        Plan(trials, epochs, space, scheduler),
    )
    return session.complete(Search(session.ledger, task, name, plan, 0), name, plan.to_json())


def test_a_space_file_is_laid_over_the_shipped_one(tmp_path):
    text = "survival:\n  gamma: 0\n  learning_rate: {low: 1e-2, high: 1e-1}\n  width: [8, 64]"
    space = spaces(tmp_path, text)["survival"]
    assert space["gamma"] == Parameter.fixed(0.0)
    assert (space["learning_rate"].start, space["width"].start) == (1e-2, 64)
    assert {"t", "bs_ov", "batch_size", "layers"} <= space.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("survival:\n  gama: 0", "survival: gama: unknown setting. Did you mean 'gamma'?"),
        ("survival:\n  t: {lo: 1, high: 2}", "t: unknown key 'lo'. Did you mean 'low'?"),
        ("vae_b:\n  layers: 2", "unknown stage 'vae_b'. Did you mean 'vae-b'?"),
        ("survival:\n  gamma: 1.5", "less than or equal to 1, not 1.5"),
        ("survival:\n  t: .nan", "not nan"),
        ("survival:\n  layers: 1.5", "valid integer"),
        ("survival:\n  t: {low: 2, high: 1}", "low (2.0) must be below high (1.0)"),
        ("survival:\n  t: {low: 1}", "give either choices, or both low and high"),
        ("survival:\n  gamma: {low: 0, high: 1, log: true}", "a log range must start above 0"),
        ("survival:\n  t: {choices: [1, 2], start: 3}", "start (3.0) lies outside"),
        ("vae-a:\n  latent: {low: 8, high: 64}", "not a range"),
        ("survival:\n  t: 1\n  t: 2", "'t' is repeated at line 3"),
        ("survival: [", "is not valid YAML"),
        ("", "names no stage"),
    ],
)
def test_a_bad_space_gets_a_message_that_names_the_place(tmp_path, text, message):
    with pytest.raises(dacmva.InputError) as error:
        spaces(tmp_path, text)
    assert message in str(error.value)
    assert "space.yaml" in str(error.value)


def test_the_papers_space_starts_at_the_papers_settings():
    starts = {
        s: {n: p.start for n, p in space.items()} for s, space in load_spaces(None, True).items()
    }
    assert starts["vae-a"] | {"latent": 32, "layers": 3, "kl_weight": 1e-3} == starts["vae-a"]
    assert starts["survival"] == {
        **{"network": "multisurv", "dropout": 0.5, "learning_rate": 1e-5},
        **{"batch_size": 8, "bs_ov": 32, "gamma": 0.6, "t": 0.1},
    }


def test_asha_keeps_the_best_third_and_ignores_bad_trials():
    assert rung_epochs(96, Task.rungs) == [16, 48]
    assert rung_epochs(1, Task.rungs) == []
    rivals = [Trial("s", n, {}, 0, "pruned", rungs={4: n}) for n in range(1, 6)]
    rivals.append(Trial("s", 6, {}, 0, "collapsed", rungs={4: 0}))
    assert [survives(loss, 4, rivals) for loss in (0.5, 1.5, 2.5)] == [True, True, False]
    assert survives(9, 8, rivals)


def test_optuna_learns_each_ending_and_avoids_the_bad_region():
    sampler = Sampler({"x": Parameter(low=0.0, high=1.0, start=0.9)}, "tpe", 0, None)
    proposed = []
    for number in range(60):
        proposed.append(x := sampler.propose(number)["x"])
        state = (
            "failed" if x > 0.75 else "diverged" if x > 0.5 else "pruned" if x > 0.4 else "finished"
        )
        sampler.learn(Trial("s", number, {"x": x}, 0, state, 3, loss=abs(x - 0.2)))
    assert proposed[0] == 0.9
    assert np.mean(np.array(proposed[20:]) > 0.5) < 0.25
    told = {(trial.user_attrs["state"], trial.state) for trial in sampler.study.trials}
    pruned = {(state, TrialState.PRUNED) for state in ("failed", "diverged", "pruned")}
    assert told == pruned | {("finished", TrialState.COMPLETE)}


@pytest.mark.parametrize(
    ("request_", "nodes", "expected"),
    [
        (Request(), [{"CPU": 8}], Allocation(1, 0, 8)),
        (Request(max_concurrent=3, cpus_per_trial=2), [{"CPU": 8}], Allocation(2, 0, 3)),
        (Request(), [{"CPU": 16, "GPU": 2}, {"CPU": 4}], Allocation(1, 0.25, 8, 2)),
        (Request(gpus_per_trial=0.4), [{"CPU": 16, "GPU": 2}], Allocation(1, 0.4, 4)),
        (Request(gpus_per_trial=0), [{"CPU": 4, "GPU": 2}], Allocation(1, 0, 4)),
    ],
)
def test_resources_default_to_what_the_cluster_has(request_, nodes, expected):
    assert allocate(request_, nodes) == expected


def test_a_bad_trial_neither_ends_nor_wins_a_search(session):
    fates = ["raise", "nan", "collapse", "die", "live"]
    proposals = [({"fate": fate, "x": 1.0 if fate == "live" else 0.0}, 0) for fate in fates]
    trials = session.train(TrialSet, Task("test", SCRIPTED, "fates", dict, {}), 4, proposals)
    states = [trial.state for trial in trials.record.trials]
    assert states == ["failed", "diverged", "collapsed", "failed", "finished"]
    assert "MemoryError: no room" in trials.record.trials[0].error
    assert "worker died" in trials.record.trials[3].error
    assert [trial.number for trial in trials.winners()] == [4]


def test_a_search_whose_trials_all_fail_gives_the_first_cause(session):
    with pytest.raises(dacmva.DacmvaError, match="The first failed: MemoryError: no room"):
        search(session, "hopeless", {"fate": Parameter.fixed("raise")}, 3)


def test_asha_prunes_within_brackets_and_only_the_winners_weights_stay(session):
    space = {
        "x": Parameter(low=0.0, high=1.0, start=0.5),
        "size": Parameter(choices=[0, 5], start=0),
    }
    found = search(session, "brackets", space, 16, scheduler="asha", bracket="size")
    trials = found.record.trials
    assert {trial.epoch for trial in trials if trial.state == "pruned"} <= {1, 3}
    assert sum(trial.state == "pruned" for trial in trials) >= 3
    for winner, size in zip(found.winners(), (0, 5), strict=True):
        assert winner.loss == min(t.loss for t in trials if t.config["size"] == size)
    assert len(list(session.folder.glob("storage/weights/brackets-*"))) == 2


def test_promotion_prefers_a_good_mean_to_a_lucky_seed_and_calibration_to_both(session):
    def winner(name, *configs):
        proposals = [(config, seed) for config in configs for seed in (0, 1)]
        task = Task("test", SCRIPTED, name, dict, {})
        return session.train(Promotion, task, 2, proposals, together=True).winners()[0]

    lucky, steady = {"x": 0.0, "luck": 3.0}, {"x": 1.0, "luck": 0.1}
    assert (winner("mean", lucky, steady).config, winner("mean", lucky, steady).seed) == (steady, 0)
    assert winner("flaw", {"x": 0.0, "fate": "miscalibrate"}, steady).config == steady
    assert winner("all", {"x": 0.0, "fate": "miscalibrate"}).flaw == "miscalibrated"


def test_a_trial_replays_in_a_reused_or_fresh_worker_and_without_ray(session, tmp_path):
    data = trainer_data()["survival"]
    config = {"network": "halving", "width": 16, "learning_rate": 1e-2}

    def replay(session, name, proposals):
        task = Task("test", "dacmva.training.survival:SurvivalTrainer", name, lambda: data, {})
        trials = session.train(TrialSet, task, 4, proposals)
        return [trials.weights(trial) for trial in trials.record.trials]

    first, other, again = replay(session, "replay", [(config, 7), (config, 8), (config, 7)])
    doom = [({"fate": "die"}, 0), ({}, 0)]
    session.train(TrialSet, Task("test", SCRIPTED, "new worker", dict, {}), 1, doom[::-1])
    (fresh,) = replay(session, "fresh", [(config, 7)])
    plain = SurvivalTrainer(data, config, [7], 4)
    while not plain.finished:
        plain.step()
    for name, weights in first.items():
        np.testing.assert_array_equal(weights, again[name])
        np.testing.assert_array_equal(weights, fresh[name])
        np.testing.assert_allclose(weights, plain.export(0)[name], atol=1e-5)
        assert not np.array_equal(weights, other[name])


def test_one_worker_serves_successive_searches(session):
    space = {"x": Parameter(low=0.0, high=1.0, start=0.5)}
    searches = [search(session, name, space, 3) for name in ("first", "second")]
    assert len({trial.metrics["pid"] for found in searches for trial in found.record.trials}) == 1


def test_a_line_cut_short_by_a_crash_is_ignored(tmp_path):
    journal = Journal(tmp_path)
    journal.write("open", key="k", slot="s", stage="test", plan={}, tags={})
    with journal.path.open("a") as file:
        file.write('{"event": "start", "ke')
    Journal(tmp_path).write("start", key="k", number=0, config={}, seed=1)
    (trial,) = Journal(tmp_path).searches["k"].trials
    assert (trial.state, trial.loss) == ("running", math.inf)


def test_the_driver_multiplies_on_one_thread_so_that_rays_forks_cannot_deadlock(session):
    assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}

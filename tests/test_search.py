"""Spaces, ASHA, the sampler, and real searches on a real Ray."""

import math
from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState
from threadpoolctl import threadpool_info

import dacmva
from dacmva.methods.paper.trainers.survival import SurvivalTrainer
from dacmva.search.choices import sampler_name, scheduler_name
from dacmva.search.journal import Journal, SearchRecord, Trial
from dacmva.search.objective import SearchSettings
from dacmva.search.resources import Allocation, Request, allocate
from dacmva.search.sampling import Sampling
from dacmva.search.search import rung_epochs
from dacmva.search.space import Parameter
from dacmva.search.trial_set import Proposal
from dacmva.settings import Settings
from dacmva.workflow.runner import SearchOptions, StudyRunner
from dacmva.workflow.selection import known_stages
from tests.scripted import Scripted, asking, scripted_session, train
from tests.support import trainer_data

X = {"x": {"low": 0.0, "high": 1.0, "start": 0.5}}
SPACE = {"x": Parameter(low=0.0, high=1.0, start=0.9)}


def spaces(tmp_path, text):
    (tmp_path / "space.yaml").write_text(text)
    return SearchOptions(Settings(space=tmp_path / "space.yaml"), known_stages([]), ()).spaces


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with scripted_session(tmp_path_factory.mktemp("study"), max_concurrent=1) as runner:
        yield runner


def search(runner, name, space, trials, epochs=6, scheduler="none", sampler=None, **traits):
    stage = Scripted(name, space, trials, epochs, **traits)
    options = asking(stage, scheduler=scheduler, sampler=sampler)
    return StudyRunner(options, runner.executor).search(stage, None)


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
        ("survival:\n  network: {low: halving, high: multisurv}", "not a range"),
        ("survival:\n  t: 1\n  t: 2", "'t' is repeated at line 3"),
        ("survival:\n  network: mine", "or your own as MODULE:FUNCTION"),
        ("survival:\n  - {seed: 1, settings: {}}", "survival: epochs: Field required"),
        ("survival:\n  - {seed: 1, epochs: 1, settings: {t: 0}}", "survival: t: Input should be"),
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
    paper = SearchOptions(Settings(budget="paper"), known_stages([]), ()).spaces
    starts = {stage: {n: p.start for n, p in space.items()} for stage, space in paper.items()}
    assert starts["vae-a"] | {"latent": 32, "layers": 3, "kl_weight": 1e-3} == starts["vae-a"]
    assert starts["survival"] == {
        **{"network": "multisurv", "dropout": 0.5, "learning_rate": 1e-5},
        **{"batch_size": 8, "bs_ov": 32, "gamma": 0.6, "t": 0.1},
    }


def ended(number, config, state="finished", loss=0.0, **more):
    return Trial("s", number, config, 0, state=state, epoch=3, loss=loss, **more)


def test_asha_keeps_the_best_third_at_each_rung():
    assert rung_epochs(96, (1 / 6, 1 / 2)) == [16, 48]
    assert rung_epochs(1, (1 / 6, 1 / 2)) == []

    def prunes(loss, epochs):
        sampling = Sampling(SearchSettings(9, 12, SPACE, sampler="random"), 0)
        for number in range(5):
            sampling.recall(ended(number, {"x": 0.5}, "pruned", rungs={4: number + 1}), [4, 8], 0)
        sampling.propose(5)
        return [
            sampling.prunes(5, own, epoch, [4, 8]) for own, epoch in zip(loss, epochs, strict=True)
        ]

    assert [prunes([loss], [4]) for loss in (0.5, 1.5, 2.5)] == [[False], [False], [True]]
    assert prunes([0.5, 9], [4, 8]) == [False, False]  # it is alone at the second rung


def test_optuna_learns_each_ending_and_avoids_the_bad_region():
    sampling, proposed = Sampling(SearchSettings(60, 6, SPACE), 0), []
    for number in range(60):
        proposed.append(x := sampling.propose(number)["x"])
        state = (
            "failed" if x > 0.75 else "diverged" if x > 0.5 else "pruned" if x > 0.4 else "finished"
        )
        sampling.learn(ended(number, {"x": x}, state), abs(x - 0.2))
    assert proposed[0] == 0.9
    assert np.mean(np.array(proposed[20:]) > 0.5) < 0.25
    told = {(trial.user_attrs["state"], trial.state) for trial in sampling.study.trials}
    pruned = {(state, TrialState.PRUNED) for state in ("failed", "diverged", "pruned")}
    assert told == pruned | {("finished", TrialState.COMPLETE)}


@pytest.mark.parametrize(("trials", "steered"), [(4, 2), (16, 12)])
def test_however_many_workers_ask_tpe_proposes_only_from_results(trials, steered):
    sampling, proposers, running = Sampling(SearchSettings(trials, 6, SPACE), 0), [], []
    while (number := len(proposers)) < trials:
        if sampling.ready(number):
            running.append(ended(number, sampling.propose(number)))
            proposers.append((sampling.proposer(number), number + 1 - len(running)))
        else:
            sampling.learn(trial := running.pop(0), trial.config["x"])
    seen = [results for proposer, results in proposers if proposer == "tpe"]
    assert len(seen) == steered and min(seen) >= 1 and seen[-1] >= trials / 2 - 1


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: optuna.samplers.QMCSampler(),
        lambda: optuna.samplers.RandomSampler(1),
        lambda: optuna.samplers.TPESampler(seed=1, n_startup_trials=2),
        lambda: optuna.samplers.GridSampler({"x": list(np.linspace(0, 1, 12))}),
    ],
)
def test_any_sampler_and_pruner_go_on_after_a_restart_as_if_undisturbed(make):
    rungs = list(range(1, 9))

    def run(restart_at):
        trials = []
        for number in range(12):
            if number in (0, restart_at):
                sampler, pruner = make(), optuna.pruners.HyperbandPruner(1, 9)
                names = scheduler_name(pruner), sampler_name(sampler)
                sampling = Sampling(SearchSettings(12, 9, SPACE, *names), 0, None, sampler, pruner)
                for trial in trials:
                    sampling.recall(trial, rungs, trial.loss)
            trial = ended(number, config := sampling.propose(number), loss=abs(config["x"] - 0.7))
            for epoch in rungs:
                trial.rungs[epoch] = trial.loss
                if sampling.prunes(number, trial.loss, epoch, rungs):
                    trial.state = "pruned"
                    break
            sampling.learn(trial, trial.loss)
            trials.append(trial)
        return names, trials

    names, trials = run(None)
    assert run(5) == (names, trials)
    assert {trial.state for trial in trials} == {"finished", "pruned"}


def test_a_gain_counts_only_as_far_as_it_is_steady():
    start, swings = np.ones(20), np.resize([-0.5, 0.5], 20)
    blocks = {"start": start, "erratic": start - 0.03 + swings, "steady": start - 0.02}
    trials = [
        ended(n, {"": name}, loss=own.mean(), block_losses=list(own))
        for n, (name, own) in enumerate(blocks.items())
    ]
    record = SearchRecord("k", "s", "test", {}, {}, trials)
    assert [trial.config[""] for trial in record.usable()] == ["steady", "erratic", "start"]
    assert record.loss_of(trials[1]) == pytest.approx(1, abs=0.002)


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


def test_a_bad_trial_neither_ends_nor_wins_a_search(runner):
    fates = ["raise", "nan", "collapse", "die", "miscalibrate", "live"]
    configs = [{"fate": fate, "x": 1.0 if fate == "live" else 0.0} for fate in fates]
    trials = train(runner, "fates", configs, epochs=4)
    states = [trial.state for trial in trials.record.trials]
    assert states == ["failed", "diverged", "collapsed", "failed", "finished", "finished"]
    assert "MemoryError: no room" in trials.record.trials[0].error
    assert "worker died" in trials.record.trials[3].error
    assert [trial.number for trial in trials.winners()] == [5]


def test_a_search_whose_trials_all_fail_gives_the_first_cause(runner):
    with pytest.raises(dacmva.DacmvaError, match="The first failed: MemoryError: no room"):
        search(runner, "hopeless", {"fate": "raise"}, 3)


def test_asha_prunes_within_strata_and_only_the_winners_weights_stay(runner):
    space = X | {"size": [0, 5]}
    found = search(
        runner, "strata", space, 16, scheduler="asha", sampler="random", stratify_by="options.size"
    )
    trials = found.record.trials
    assert {trial.epoch for trial in trials if trial.state == "pruned"} <= {1, 3}
    assert sum(trial.state == "pruned" for trial in trials) >= 3
    for winner, size in zip(found.winners(), (0, 5), strict=True):
        assert winner.loss == min(t.loss for t in trials if t.config["options.size"] == size)
    assert len(list(runner.journal.path.parent.glob(f"storage/weights/{found.key}-*"))) == 2


def test_the_start_is_never_pruned_so_a_search_always_has_a_winner(runner):
    found = search(
        runner, "start", {"x": {"low": 0.0, "high": 1.0, "start": 1.0}}, 4, scheduler="asha"
    )
    start = found.record.trials[0]
    found.sampling.recall(start := replace(start, number=4, state="running", rungs={}), [], 0)
    assert not found.prunes(start, 9, 1)
    assert found.prunes(replace(start, proposer="tpe"), 9, 3)


def test_a_grid_that_is_spent_ends_the_search_and_choices_may_be_lists(runner):
    grid = optuna.samplers.GridSampler(
        {"options.x": [0.1, 0.2], "options.widths": ["[8, 4]", "[2]"]}
    )
    found = search(runner, "grid", {"x": [0.1, 0.2], "widths": [[8, 4], [2]]}, 50, sampler=grid)
    tried = {(t.config["options.x"], *t.config["options.widths"]) for t in found.record.trials}
    assert tried == {(0.1, 8, 4), (0.2, 8, 4), (0.1, 2), (0.2, 2)}
    assert len(found.record.trials) <= 5


def test_truncated_weights_are_trained_again(runner):
    first = search(runner, "truncated", X | {"bytes": 999}, 2)
    (file,) = runner.journal.path.parent.glob(f"storage/weights/{first.key}-*")
    file.write_bytes(file.read_bytes()[:500])
    runner.executor.completed.clear()  # as in a new command
    again = search(runner, "truncated", X | {"bytes": 999}, 2)
    assert len(again.weights(again.winners()[0])["weights"]) == 999


def test_a_trial_replays_in_a_reused_or_fresh_worker_and_without_ray(runner):
    data = trainer_data()["survival"]
    config = {"network": "halving", "width": 16, "learning_rate": 1e-2}
    trainer = "dacmva.methods.paper.trainers.survival:SurvivalTrainer"

    def replay(name, *seeds):
        stage, proposals = (
            Scripted(name, trainer=trainer, uses_torch=True),
            [Proposal(config, s) for s in seeds],
        )
        trials = runner.train(stage, None, "test", name, lambda: data, proposals, 4)
        return [trials.weights(trial) for trial in trials.record.trials]

    first, other, again = replay("replay", 7, 8, 7)
    before = train(runner, "old worker", [{}, {"fate": "die"}]).winners()[0].metrics["pid"]
    (fresh,) = replay("fresh", 7)
    assert train(runner, "new worker").winners()[0].metrics["pid"] != before
    plain = SurvivalTrainer(data, config, [7], 4)
    while not plain.finished:
        plain.step()
    for name, weights in first.items():
        np.testing.assert_array_equal(weights, again[name])
        np.testing.assert_array_equal(weights, fresh[name])
        np.testing.assert_allclose(weights, plain.export(0)[name], atol=1e-5)
        assert not np.array_equal(weights, other[name])


def test_a_line_cut_short_by_a_crash_is_ignored(tmp_path):
    journal = Journal(tmp_path)
    journal.write("open", key="k", slot="s", stage="test", plan={}, tags={})
    with journal.path.open("a") as file:
        file.write('{"event": "start", "ke')
    Journal(tmp_path).write("start", key="k", number=0, config={}, seed=1)
    (trial,) = Journal(tmp_path).searches["k"].trials
    assert (trial.state, trial.loss) == ("running", math.inf)


def test_the_driver_multiplies_on_one_thread_so_that_rays_forks_cannot_deadlock(runner):
    assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}

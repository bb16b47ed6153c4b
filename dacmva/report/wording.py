"""The report's sentences: its answer, and its methods paragraph."""

from collections import Counter
from typing import Any

from dacmva.data.cohort import display_name
from dacmva.evaluation.inference import LEVEL
from dacmva.report.markdown import p_value
from dacmva.report.tables import how_uncertain
from dacmva.search.choices import SAMPLERS, SCHEDULERS
from dacmva.search.journal import SearchRecord
from dacmva.workflow.results import Results

PROPOSERS = SAMPLERS | {"start": "the starting configuration", "given": "given configurations"}


def scarce_name(about: dict[str, Any]) -> str:
    return display_name(about["settings"]["scarce"])


def lead_method(results: Results, mp: str) -> str:
    """The method chosen on validation. Folds choose none, so there it is the first one run."""
    promoted = results.about["promoted"].get(mp)
    return str(promoted["method"] if promoted else results.choices["method"].iloc[0])


def answer(results: Results, mp: str) -> tuple[str, str]:
    """Did it help to learn from more than the scarce modality? A headline, and its evidence."""
    name, scarce = lead_method(results, mp), scarce_name(results.about)
    methods = results.about["methods"]
    rival = methods[name]["control"]
    if results.metrics.empty:
        notes = results.choices.query("mp == @mp and method == @name")["note"].iloc[0]
        return (
            "There is no test set, so this study cannot say for sure.",
            notes and f"{name}: {notes}.",
        )
    pairs = results.differences.query("mp == @mp and metric == 'ctd'").dropna(subset="p")
    pairs = pairs[pairs["first"].isin([name, rival]) & pairs["second"].isin([name, rival])]
    if pairs.empty:
        score = results.score(name, mp=mp)
        found = score["note"] or f"its C_td is {score['estimate']:.3f}"
        return (
            f"The chosen method, {name}, is not compared with a model of real {scarce} alone.",
            f"On test, {found}.",
        )
    pair = pairs.iloc[0]
    sign = 1 if pair["first"] == name else -1
    gain, (low, high) = sign * pair["estimate"], sorted(sign * pair[["low", "high"]])
    verb = "helped" if gain > 0 else "did harm"
    verb = verb if pair["p_holm"] < 1 - LEVEL else "made no clear difference"
    ours, theirs = (results.score(method, mp=mp) for method in (name, rival))
    evidence = (
        f"From {scarce}, {name} reaches a C_td of {ours['estimate']:.3f} on {ours['patients']:,} "
        f"test patients; trained on real {scarce} alone, {rival} reaches "
        f"{theirs['estimate']:.3f}. The 95% "
        f"interval of the difference is {low:+.3f} to {high:+.3f} (p = {p_value(pair['p'])}; "
        f"{p_value(pair['p_holm'])} after Holm's adjustment)."
    )
    for by_group in (
        n for n in results.metrics["method"].unique() if methods[n]["reads"] == "group"
    ):
        evidence += (
            f" The group alone gives {results.score(by_group, mp=mp)['estimate']:.3f}, and "
            f"within groups {name} gives {results.score(name, 'ctd_within', mp)['estimate']:.3f}."
        )
    return f"Learning from more than {scarce} {verb}: C_td {gain:+.3f}.", evidence


def methods_paragraph(results: Results, searches: list[SearchRecord]) -> str:
    about, settings = results.about, results.about["settings"]
    scarce, most = scarce_name(about), about["most_features"]
    scaling = (
        "min-max scaled"
        if about["scaling"] == "minmax"
        else "clipped at the 1st and 99th percentile and standardised"
    )
    stages = [
        [r for r in searches if r.stage == stage]
        for stage in dict.fromkeys(r.stage for r in searches)
    ]
    plans = [_describe_searches(records) for records in stages if records]
    hiding = (
        f"{scarce} was hidden by {settings['missing_by']} until "
        f"{settings['mp'].replace(',', ', ')}% of the patients not kept for testing lacked it."
    )
    searching = (f"At the {settings['budget']} budget the searches were: {'; '.join(plans)}. ") + (
        "Survival models were compared by their five-fold cross-validated likelihood, and the best "
        "were averaged."
        if about["cross_validated"]
        else "The best survival configurations on validation were retrained on fresh seeds."
    )
    scoring = (
        f"C_td is Antolini's, on interpolated curves, and the horizon is {about['horizon']:g} "
        f"years. {how_uncertain(results)}"
    )
    described = {n: about["methods"][n]["description"] for n in results.choices["method"].unique()}
    methods = (f"{name} ({text})" if text else name for name, text in described.items())
    features = " and ".join(f"{count:,} of {display_name(name)}" for name, count in most.items())
    versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
    sentences = [
        f"Patients were split by {about['split']}, with seed {settings['seed']}.",
        hiding * (settings["mp"] != "none"),
        f"Features (up to {features}) were chosen by variance, filled with medians, and {scaling}, "
        "all on training patients.",
        f"The endpoint is {about['endpoint']}.",
        f"B stands for {settings['scarce']} and A for {settings['source'] or 'no modality'}."
        * ((settings["source"], settings["scarce"]) != ("a", "b")),
        f"The methods were {'; '.join(methods)}.",
        searching * bool(plans),
        scoring * (not results.metrics.empty),
        f"Software: {versions}. Data fingerprint: {about['fingerprint']}.",
    ]
    return " ".join(filter(None, sentences))


def _describe_searches(records: list[SearchRecord]) -> str:
    def span(counts: list[int]) -> str:
        return " to ".join(map(str, sorted({min(counts), max(counts)})))

    trials, epochs = (
        span([len(r.trials) for r in records]),
        span([r.plan["epochs"] for r in records]),
    )
    return (
        f"{records[0].stage}, {trials} trials of at most {epochs} epochs ({search_tools(records)})"
    )


def search_tools(records: list[SearchRecord]) -> str:
    """What really proposed the trials, and what could prune them."""
    proposers = Counter(t.proposer or r.plan["sampler"] for r in records for t in r.trials)
    pruners = {r.plan["scheduler"] if any(t.rungs for t in r.trials) else "none" for r in records}
    parts = [f"{count} from {PROPOSERS.get(name, name)}" for name, count in proposers.items()]
    return ", ".join(parts + sorted(SCHEDULERS.get(name, name) for name in pruners))

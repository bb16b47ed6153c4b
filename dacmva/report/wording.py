"""The report's sentences: its answer, and its methods paragraph."""

from dacmva.data.cohort import Cohort
from dacmva.data.split import Split
from dacmva.methods import METHODS
from dacmva.report.markdown import p_value
from dacmva.report.tables import how_uncertain
from dacmva.search.journal import SearchRecord
from dacmva.search.space import CONFIG_TYPES
from dacmva.settings import Settings
from dacmva.workflow.results import Results

NAMES = {"tpe": "TPE", "random": "random sampling", "asha": "ASHA", "none": "no pruning"}


def lead_method(results: Results, mp: str) -> str:
    """The method chosen on validation. Folds choose none, so there it is the first one run."""
    promoted = results.about["promoted"].get(mp)
    return str(promoted["method"] if promoted else results.choices["method"].iloc[0])


def answer(results: Results, mp: str) -> tuple[str, str]:
    """Did the incomplete patients help? A headline, and the evidence for it."""
    name, scarce = lead_method(results, mp), results.about["settings"]["scarce"].upper()
    rival = "auto-b-only" if name == "auto" else "multisurv"
    if results.metrics.empty:
        notes = results.choices.query("mp == @mp and method == @name")["note"].iloc[0]
        return (
            "There is no test set, so this study cannot say for sure.",
            notes and f"{name}: {notes}.",
        )
    pairs = results.differences.query("mp == @mp and metric == 'ctd'").dropna(subset="p")
    pairs = pairs[pairs["first"].isin([name, rival]) & pairs["second"].isin([name, rival])]
    if pairs.empty or not METHODS[name].imputer:
        score = results.score(name, mp=mp)
        found = score["note"] or f"its C_td is {score['estimate']:.3f}"
        cause = "cannot be compared with a model of" if METHODS[name].imputer else "uses"
        return f"The chosen method, {name}, {cause} real {scarce} alone.", f"On test, {found}."
    pair = pairs.iloc[0]
    sign = 1 if pair["first"] == name else -1
    gain, (low, high) = sign * pair["estimate"], sorted(sign * pair[["low", "high"]])
    verb = "helped" if low > 0 else "did harm" if high < 0 else "made no clear difference"
    ours, theirs = (results.score(method, mp=mp) for method in (name, rival))
    evidence = (
        f"With them, {name} reaches a C_td of {ours['estimate']:.3f} on {ours['patients']:,} test "
        f"patients; on real {scarce} alone, {rival} reaches {theirs['estimate']:.3f}. The 95% "
        f"interval of the difference is {low:+.3f} to {high:+.3f} (p = {p_value(pair['p'])}; "
        f"{p_value(pair['p_holm'])} after Holm's adjustment)."
    )
    if "group-only" in set(results.metrics["method"]):
        evidence += (
            f" The group alone gives {results.score('group-only', mp=mp)['estimate']:.3f}, and "
            f"within groups {name} gives {results.score(name, 'ctd_within', mp)['estimate']:.3f}."
        )
    return f"The patients without {scarce} {verb}: C_td {gain:+.3f}.", evidence


def describe_split(cohort: Cohort, settings: Settings, split: Split) -> str:
    if settings.folds:
        return (
            f"{settings.repeats} x {settings.folds} stratified folds, with all tuning inside each"
        )
    rule = (
        "stratified random draw" if cohort.labels("split") is None else "the cohort's split column"
    )
    sizes = (f"{role.sum():,}" for role in (split.train, split.validation, split.test))
    return "{} into {} for training, {} for validation and {} for testing".format(rule, *sizes)


def methods_paragraph(results: Results, searches: list[SearchRecord]) -> str:
    about, settings = results.about, results.about["settings"]
    scarce, most = settings["scarce"].upper(), about["most_features"]
    scaling = (
        "min-max scaled"
        if about["scaling"] == "minmax"
        else "clipped at the 1st and 99th percentile and standardised"
    )
    stages = [[r for r in searches if r.stage == stage] for stage in CONFIG_TYPES]
    plans = [_describe_searches(records) for records in stages if records]
    hiding = (
        f"{scarce} was hidden by {settings['missing_by']} until "
        f"{settings['mp'].replace(',', ', ')}% of the training and validation patients lacked it."
    )
    searching = (
        f"At the {settings['budget']} budget the searches were: {'; '.join(plans)}. The best "
        "survival configurations were retrained on fresh seeds and chosen on validation."
    )
    scoring = (
        f"C_td is Antolini's, on interpolated curves, and the horizon is {about['horizon']:g} "
        f"years. {how_uncertain(results)}"
    )
    methods = (f"{n} ({METHODS[n].description})" for n in results.choices["method"].unique())
    versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
    sentences = [
        f"Patients were split by {about['split']}, with seed {settings['seed']}.",
        hiding * (settings["mp"] != "none"),
        f"Up to {most['a']:,} features of the plentiful modality and {most['b']:,} of the scarce "
        f"one were chosen by variance, filled with medians, and {scaling}, all on training "
        "patients.",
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
    tools = dict.fromkeys(NAMES[r.plan[kind]] for r in records for kind in ("sampler", "scheduler"))
    return f"{records[0].stage}, {trials} trials of at most {epochs} epochs ({', '.join(tools)})"

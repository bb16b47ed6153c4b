"""Score the installed `dacmva` command on patients whose outcomes it never sees.

For each of five folds: hide modality B for --mp percent of the training patients, run the
whole pipeline on those files, predict the held-out patients from modality B, and score the
curves here. Arguments after `--` go to `dacmva run`. COHORT is a folder with MODALITY.parquet
(patients in rows) and clinical.tsv (`time_years`, `event`, `cancer`).

Usage: python benchmarks/blind_eval.py COHORT --a mirna --mp 90 -- --method cm-vae-ov
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sksurv.metrics import integrated_brier_score
from sksurv.util import Surv

TIMES = np.arange(1, 41) / 4  # years
BRIER_HORIZON = 5.0


@dataclass(frozen=True)
class Fold:
    a: pd.DataFrame
    b: pd.DataFrame
    clinical: pd.DataFrame
    test_a: pd.DataFrame
    test_b: pd.DataFrame
    test_clinical: pd.DataFrame
    unmasked_b: pd.DataFrame  # for reference models only; the product never gets it


def make_folds(cohort: Path, a_name: str, b_name: str, mp: float, seed: int) -> Iterator[Fold]:
    """Yield folds in which (100 - mp)% of the training patients still have modality B."""
    a, b = (pd.read_parquet(cohort / f"{name}.parquet") for name in (a_name, b_name))
    clinical = pd.read_csv(cohort / "clinical.tsv", sep="\t", index_col=0)
    clinical = clinical[clinical.index.isin(a.index)]
    # Barcodes would name the hospital and join to the outcome files.
    alias = {p: f"p{rank:06d}" for rank, p in enumerate(sorted({*a.index, *b.index}))}
    a, b, clinical = (
        table.rename(index=alias).rename_axis("patient") for table in (a, b, clinical)
    )
    rng = np.random.default_rng(seed)
    splitter = StratifiedKFold(5, shuffle=True, random_state=seed)
    for train_rows, test_rows in splitter.split(clinical, clinical.event):
        train, test = clinical.iloc[train_rows], clinical.iloc[test_rows]
        test = test[test.index.isin(b.index)]
        with_b = train.index[train.index.isin(b.index)]
        kept = np.sort(rng.permutation(with_b)[: round(len(train) * (1 - mp / 100))])
        yield Fold(
            a.loc[train.index], b.loc[kept], train, a.loc[test.index], b.loc[test.index], test, b
        )


def without_outcomes(fold: Fold, percent: float, seed: int, drop: bool = False) -> Fold:
    """That share of the training patients, all lacking B, get it back and lose their outcome."""
    lacking = fold.a.index.difference(fold.b.index).intersection(fold.unmasked_b.index)
    chosen = np.random.default_rng(seed).permutation(lacking)[: round(len(fold.a) * percent / 100)]
    if drop:
        return replace(fold, a=fold.a.drop(chosen), clinical=fold.clinical.drop(chosen))
    b = fold.unmasked_b.loc[fold.b.index.union(chosen)].rename_axis("patient")
    return replace(fold, b=b, clinical=fold.clinical.drop(chosen))


def score(curves: np.ndarray, fold: Fold) -> dict[str, float]:
    """Score survival curves (patients x TIMES). Tied predictions count a half."""
    test = fold.test_clinical
    years, died, group = test.time_years.values, test.event.values > 0, test.cancer.values
    column = np.minimum(np.searchsorted(TIMES, years[died]), len(TIMES) - 1)
    own, others = curves[died, column][:, None], curves[:, column].T
    credit = (own < others) + 0.5 * (own == others)
    comparable = (years[died, None] < years) | ((years[died, None] == years) & ~died)
    same_group = comparable & (group[died, None] == group)
    everyone = pd.concat([fold.clinical, test])
    early = (years.min() <= TIMES) & (TIMES <= BRIER_HORIZON)
    brier = integrated_brier_score(
        Surv.from_arrays(everyone.event > 0, everyone.time_years),
        Surv.from_arrays(died, np.minimum(years, BRIER_HORIZON + 1)),
        curves[:, early],
        TIMES[early],
    )
    return {"ctd": credit[comparable].mean(), "within": credit[same_group].mean(), "ibs": brier}


def run_fold(fold: Fold, run_options: list[str], give_a: bool, joint: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:

        def dacmva(*words: str) -> None:
            subprocess.run(["dacmva", *words], cwd=scratch, check=True, stdout=sys.stderr)

        def predict(inputs: str) -> np.ndarray:
            times = [f"{years:g}" for years in TIMES]
            dacmva(*f"predict study/model {inputs} --out s.csv --times {','.join(times)}".split())
            table = pd.read_csv(f"{scratch}/s.csv", index_col="patient")
            curves = table.loc[fold.test_b.index, [f"survival_{t}" for t in times]].values
            if not ((curves >= 0) & (curves <= 1)).all() or (np.diff(curves) > 1e-6).any():
                raise SystemExit("survival curves must lie within [0, 1] and never rise")
            return curves

        for name in ("a", "b", "test_a", "test_b"):
            getattr(fold, name).to_parquet(f"{scratch}/{name}.parquet")
        fold.clinical[["time_years", "event"]].to_csv(f"{scratch}/clinical.tsv", sep="\t")
        outcomes = "--time-column time_years --time-unit years --event-column event"
        prepare = f"prepare --a a.parquet --clinical clinical.tsv {outcomes}".split()
        start = time.perf_counter()
        dacmva(*prepare, "--b", "b.parquet", "--out", "cohort")
        for command in (f"tune all --trials {joint}", "evaluate") if joint else ("run",):
            dacmva(*f"{command} --data cohort --test-fraction 0 --out study".split(), *run_options)
        result = {"seconds": time.perf_counter() - start}
        result |= score(predict("--b test_b.parquet"), fold)
        if give_a:
            result["with_a"] = score(predict("--a test_a.parquet --b test_b.parquet"), fold)["ctd"]
    return result


def main() -> None:
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--a", default="methylation", help="modality A's file name, no suffix")
    parser.add_argument("--b", default="mrna", help="modality B's file name, no suffix")
    parser.add_argument("--mp", type=float, default=90)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--give-a", action="store_true", help="also score from A and B together")
    parser.add_argument(
        "--joint", type=int, default=0, help="trials of `tune all`, in place of `run`"
    )
    parser.add_argument(
        "--no-outcome", type=float, default=0, help="percent with both modalities and no outcome"
    )
    parser.add_argument("--drop", action="store_true", help="leave those patients out instead")
    args = parser.parse_args(sys.argv[1:cut])
    run_options = ["--seed", str(args.seed), *sys.argv[cut + 1 :]]
    folds = make_folds(args.cohort, args.a, args.b, args.mp, args.seed)
    if args.no_outcome:
        folds = (without_outcomes(fold, args.no_outcome, args.seed, args.drop) for fold in folds)
    rows = [run_fold(fold, run_options, args.give_a, args.joint) for fold in folds]
    table = pd.DataFrame(rows).rename_axis("fold")
    print(table.round(3))
    print(" ".join(f"{name}={value:.3f}" for name, value in table.mean().items()))


if __name__ == "__main__":
    main()

"""Score the installed `dacmva` command on a cohort with several modalities, each with its own gaps.

For each of five folds: keep each modality for at most its --keep percentage of the training
patients, run the pipeline on those files, and predict the held-out patients from everything they
have. Their outcomes never reach the product. Arguments after `--` go to `dacmva run`.

Usage: python benchmarks/blind_blocks.py COHORT --keep methylation=100,mirna=50,mrna=25,rppa=25
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from blind_eval import TIMES, score
from sklearn.model_selection import StratifiedKFold

COVARIATES = "age_years,sex,stage,cancer"


@dataclass(frozen=True)
class Fold:
    train: dict[str, pd.DataFrame]
    test: dict[str, pd.DataFrame]
    clinical: pd.DataFrame
    test_clinical: pd.DataFrame


def make_folds(cohort: Path, keep: str, seed: int) -> Iterator[Fold]:
    """`keep` reads NAME=PERCENT,... Each modality's gaps are drawn independently of the others'."""
    shares = {name: float(p) / 100 for name, p in (part.split("=") for part in keep.split(","))}
    tables = {name: pd.read_parquet(cohort / f"{name}.parquet") for name in shares}
    clinical = pd.read_csv(cohort / "clinical.tsv", sep="\t", index_col=0, low_memory=False)
    measured = sorted({patient for table in tables.values() for patient in table.index})
    clinical = clinical[clinical.index.isin(measured)]
    alias = {patient: f"p{rank:06d}" for rank, patient in enumerate(measured)}
    clinical = clinical.rename(index=alias).rename_axis("patient")
    tables = {name: t.rename(index=alias).rename_axis("patient") for name, t in tables.items()}
    rng = np.random.default_rng(seed)
    splitter = StratifiedKFold(5, shuffle=True, random_state=seed)
    for train_rows, test_rows in splitter.split(clinical, clinical.event):
        train, test = clinical.iloc[train_rows], clinical.iloc[test_rows]
        kept, held = {}, {}
        for name, table in tables.items():
            have = rng.permutation(train.index[train.index.isin(table.index)])
            kept[name] = table.loc[np.sort(have[: round(len(train) * shares[name])])]
            held[name] = table[table.index.isin(test.index)]
        yield Fold(kept, held, train, test)


def covariates_of(fold: Fold, wanted: str) -> list[str]:
    columns = fold.clinical.columns.intersection(wanted.split(","))
    return [name for name in columns if fold.clinical[name].nunique() > 1]


def run_fold(fold: Fold, wanted: str, run_options: list[str]) -> dict[str, float]:
    covariates, times = covariates_of(fold, wanted), [f"{years:g}" for years in TIMES]
    with tempfile.TemporaryDirectory() as scratch:

        def dacmva(command: str, *more: str) -> None:
            words = ["dacmva", *command.split(), *more]
            subprocess.run(words, cwd=scratch, check=True, stdout=sys.stderr)

        def modalities(tables: dict[str, pd.DataFrame], prefix: str) -> str:
            for name, table in tables.items():
                table.to_parquet(f"{scratch}/{prefix}_{name}.parquet")
            return " ".join(f"--modality {name}={prefix}_{name}.parquet" for name in tables)

        fold.clinical[["time_years", "event", *covariates]].to_csv(f"{scratch}/train.tsv", sep="\t")
        fold.test_clinical[covariates].to_csv(f"{scratch}/test.tsv", sep="\t")
        train, test = modalities(fold.train, "train"), modalities(fold.test, "test")
        if covariates:
            train += f" --covariates {','.join(covariates)}"
            test += " --clinical test.tsv"
        start = time.perf_counter()
        dacmva(f"prepare {train} --clinical train.tsv --out cohort")
        dacmva("run --data cohort --test-fraction 0 --out study", *run_options)
        seconds = time.perf_counter() - start
        dacmva(f"predict study/model {test} --out s.csv --times {','.join(times)}")
        table = pd.read_csv(f"{scratch}/s.csv", index_col="patient")
    curves = table.loc[fold.test_clinical.index, [f"survival_{t}" for t in times]].values
    if not ((curves >= 0) & (curves <= 1)).all() or (np.diff(curves) > 1e-6).any():
        raise SystemExit("survival curves must lie within [0, 1] and never rise")
    return {"seconds": seconds} | score(curves, fold)


def main() -> None:
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--keep", required=True, help="NAME=PERCENT for each modality")
    parser.add_argument("--covariates", default=COVARIATES, help="those that exist are used")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(sys.argv[1:cut])
    run_options = ["--seed", str(args.seed), *sys.argv[cut + 1 :]]
    folds = make_folds(args.cohort, args.keep, args.seed)
    table = pd.DataFrame([run_fold(fold, args.covariates, run_options) for fold in folds])
    print(table.rename_axis("fold").round(3))
    print(" ".join(f"{name}={value:.3f}" for name, value in table.mean().items()))


if __name__ == "__main__":
    main()

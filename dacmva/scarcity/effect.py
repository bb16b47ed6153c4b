"""The semisupervision effect: the share of the gap to full labelling that unlabelled rows close."""

from typing import Any

import numpy as np
import pandas as pd

from dacmva.evaluation.inference import Estimate, fold_interval
from dacmva.scarcity.grid import Grid

AVERAGE = "(average)"
WITHIN_NOISE = "the gap to full labelling is within noise"


def effects(scores: pd.DataFrame, grid: Grid, labelled_rows: int) -> pd.DataFrame:
    """For L labels and T rows: (score[L, T] - score[L, L]) / (score[all, T] - score[L, L]).

    Repeats share rows, so intervals are corrected as those of overlapping folds are. The average
    over targets is the ratio of their mean gain to their mean gap.
    """
    keys, top, rows = ["table", "embedding", "predictor"], grid.rows[-1], []
    scores = scores[scores["embedding"] != "none"]
    if scores["target"].nunique() > 1:
        cells = scores.groupby([*keys, "repeat", "labels", "rows"], as_index=False, sort=False)
        scores = pd.concat([scores, cells["score"].mean().assign(target=AVERAGE)])
    for names, group in scores.groupby([*keys, "target"], sort=False):
        wide = group.pivot(index="repeat", columns=["labels", "rows"], values="score").dropna()
        for count in grid.labels if len(wide) else ():
            few, helped, full = (
                wide[c] for c in ((count, count), (count, top), (grid.every_label, top))
            )
            about = dict(zip([*keys, "target"], names, strict=True)) | {"labels": count}
            means = {"few": few.mean(), "helped": helped.mean(), "full": full.mean()}
            rows.append(
                about | means | _effect(helped - few, full - few, labelled_rows / grid.test)
            )
    return pd.DataFrame(rows)


def _effect(gain: pd.Series, gap: pd.Series, folds: float) -> dict[str, Any]:
    gained, effect = fold_interval(gain.tolist(), folds), Estimate(note=WITHIN_NOISE)
    error = np.nan
    if fold_interval(gap.tolist(), folds).low > 0:
        ratio = gain.mean() / gap.mean()
        linearised = ratio + (gain - ratio * gap) / gap.mean()  # the delta method
        effect, error = fold_interval(linearised.tolist(), folds), linearised.sem()
    return {
        **{"gain": gained.estimate, "gain_low": gained.low, "gain_high": gained.high},
        **{"effect": effect.estimate, "low": effect.low, "high": effect.high},
        **{"standard_error": error, "note": effect.note},
    }


def verdicts(scores: pd.DataFrame, table: pd.DataFrame, grid: Grid) -> list[str]:
    """For each table and target, a sentence on the best embedding at the fewest labels."""
    if table.empty:
        return []
    count, sentences = grid.labels[0], []
    raw = scores[(scores["embedding"] == "none") & (scores["labels"] == count)]
    raw = raw.groupby(["table", "target", "predictor"])["score"].mean()
    fewest = table[(table["labels"] == count) & (table["target"] != AVERAGE)]
    for (name, target), rows in fewest.groupby(["table", "target"], sort=False):
        best = rows.loc[rows["helped"].idxmax()]
        sentence = f"{name}, {target}: {_verdict(best, grid)}"
        if len(raw):
            plain = raw[name, target].max()
            sentence += f" With no embedding, {count} labels give {plain:.3f}"
            sentence += ", so embedding does not pay." if plain >= best["helped"] else "."
        sentences.append(sentence)
    return sentences


def _verdict(row: pd.Series, grid: Grid) -> str:
    verb, share = "do not clearly change", WITHIN_NOISE
    if row["gain_low"] > 0 or row["gain_high"] < 0:
        verb = "raise" if row["gain"] > 0 else "lower"
    if not np.isnan(row["effect"]):
        interval = f"{row['effect']:.0%} ({row['low']:.0%} to {row['high']:.0%})"
        share = f"the effect is {interval} of what labelling adds"
    return (
        f"with {row['labels']} labels, {grid.rows[-1] - row['labels']:,} unlabelled rows {verb} "
        f"the score ({row['few']:.3f} to {row['helped']:.3f}; {row['embedding']}, "
        f"{row['predictor']}), and {grid.every_label:,} labels give {row['full']:.3f}: {share}."
    )

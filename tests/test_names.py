"""Ids, feature names and modality arguments, in every spelling."""

from pathlib import Path

import pytest

import dacmva
from dacmva.data.reading.feature_names import match_features
from dacmva.data.reading.ids import match
from dacmva.data.reading.modalities import named_sources

GENES = {"A2M": 2, "HLA-A": 3105, "NKX2-1": 7080, "TP53": 7157, "7SK": 125050, "EGFR": 1956}
SPELLINGS = {
    "symbol": lambda gene, number: gene,
    "lower case": lambda gene, number: gene.lower(),
    "with its number": lambda gene, number: f"{gene}|{number}",
    "in brackets": lambda gene, number: f"{gene} ({number})",
    "underscores": lambda gene, number: f"{gene}_{number}".replace("-", "_"),
    "through R": lambda gene, number: f"{gene}.{number}".replace("-", ".").replace("7S", "X7S"),
}


@pytest.mark.parametrize("theirs", SPELLINGS)
@pytest.mark.parametrize("ours", SPELLINGS)
def test_any_spelling_of_a_gene_matches_any_other(ours, theirs):
    names, known = ([SPELLINGS[x](*gene) for gene in GENES.items()] for x in (ours, theirs))
    assert match_features(names, known[::-1]).tolist() == [5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("names", "known", "places"),
    [
        (
            ["ENSG00000000003.13", "ENSG00000000005"],
            ["ENSG00000000005.5", "ENSG00000000003.15"],
            [1, 0],
        ),
        (["ENSG00000182378.14_PAR_Y", "ENSG00000182378.14"], ["ENSG00000182378"], [-1, 0]),
        (["MLL|4297", "?|10357"], ["?|10431", "KMT2A|4297"], [1, -1]),
        (["SLC35E2|728661", "SLC35E2|9906"], ["SLC35E2"], [-1, -1]),
        (["hsa.let.7a.1", "NKX2_1"], ["hsa-let-7a", "NKX2"], [-1, -1]),
        ([f"probe_{n}" for n in range(9)], [f"gene_{n}" for n in range(9)], [-1] * 9),
    ],
)
def test_only_the_same_feature_matches(names, known, places):
    assert match_features(names, known).tolist() == places


def test_ids_match_through_r_unless_two_could_claim_one():
    assert match(["X007", "LU.0", "A.1"], ["A-1", "A_1", "LU-0", "7"]).tolist() == [3, 2, -1]


def test_modality_arguments():
    assert named_sources(["rna=x=1.tsv"], b="b.csv") == {"b": "b.csv", "rna": Path("x=1.tsv")}
    with pytest.raises(dacmva.InputError, match="takes NAME=FILE"):
        named_sources(["rna.tsv"])
    with pytest.raises(dacmva.InputError, match="its own name"):
        named_sources(["a=x.tsv"], a="y.tsv")

"""`dacmva download tcga`, against a local server with small files in the real layouts."""

import hashlib
import http.server
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import dacmva
from dacmva.cli import app
from dacmva.data import tcga


@pytest.fixture
def server(tmp_path, monkeypatch):
    (folder := tmp_path / "served").mkdir()
    rng, cancers = np.random.default_rng(0), [*tcga.CANCERS, "GBM"] * 2
    ids = [f"TCGA-AA-{number:04d}" for number in range(len(cancers))]
    probes = pd.DataFrame(
        rng.random((3, 22)), ["cg1", "cg2", "cg3"], [f"{p}-01A-11D-A123-05" for p in ids]
    )
    probes.to_csv(folder / "methylation.tsv", sep="\t", index_label="Composite Element REF")
    genes = pd.DataFrame(rng.random((2, 23)), ["TP53", "EGFR"], [f"{p}-01" for p in [*ids, ids[0]]])
    genes.to_csv(folder / "expression.tsv.gz", sep="\t", index_label="sample")
    outcomes = {
        "sample": [f"{p}-01" for p in ids],
        "_PATIENT": ids,
        "cancer type abbreviation": cancers,
    }
    outcomes |= {"OS": [0, 1] * 11, "OS.time": np.arange(22) * 100}
    pd.DataFrame(outcomes).to_csv(folder / "outcomes.tsv", sep="\t", index=False)
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *details):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as running:
        threading.Thread(target=running.serve_forever).start()
        files = [
            replace(
                file,
                url=f"http://127.0.0.1:{running.server_port}/{file.name}",
                checksum=file.checksum
                and f"md5:{hashlib.md5((folder / file.name).read_bytes()).hexdigest()}",
            )
            for file in tcga.FILES
        ]
        monkeypatch.setattr(tcga, "FILES", files)
        yield folder, requests
        running.shutdown()


def download(folder):
    words = ["download", "tcga", "--out", str(folder / "cohort"), "--cache", str(folder / "cache")]
    command, arguments, _ = app.parse_args(words)
    command(*arguments.args, **arguments.kwargs)
    return dacmva.Cohort.load(folder / "cohort")


def test_it_builds_the_ten_cancers_and_fetches_each_file_once(server, tmp_path):
    cohort = download(tmp_path)
    assert sorted(cohort.labels("group")) == sorted(tcga.CANCERS * 2)
    assert (cohort.a.values.shape, cohort.b.values.shape) == ((20, 3), (20, 2))
    assert download(tmp_path).fingerprint == cohort.fingerprint
    assert len(server[1]) == 3


def test_a_corrupt_file_is_refused_and_the_finished_one_is_kept(server, tmp_path):
    (server[0] / "expression.tsv.gz").write_bytes(b"corrupt")
    with pytest.raises(dacmva.DacmvaError, match="does not match the known hash"):
        download(tmp_path)
    assert [file.name for file in (tmp_path / "cache").iterdir()] == ["methylation.tsv"]

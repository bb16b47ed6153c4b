"""`dacmva download tcga`, against a local server with small files in the real layouts."""

import hashlib
import http.server
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dacmva
from dacmva.cli import app
from dacmva.data import download as fetching
from dacmva.data import tcga


@pytest.fixture
def server(tmp_path, monkeypatch):
    (folder := tmp_path / "served").mkdir()
    rng, cancers = np.random.default_rng(0), [*tcga.CANCERS, "GBM"] * 2
    ids = [f"TCGA-AA-{number:04d}" for number in range(len(cancers))]
    probes = pd.DataFrame(
        rng.random((900, 22)), [f"cg{n}" for n in range(900)], [f"{p}-01A-11D-A123-05" for p in ids]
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
    # A fault is a status to answer with, "cut" to break off half way, or "whole" to ignore a range.
    requests, faults = [], []
    monkeypatch.setattr(fetching, "FIRST_PAUSE", 0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fault = faults.pop(0) if faults else None
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            requests.append(start)
            if isinstance(fault, int):
                return self.send_error(fault)
            start = 0 if fault == "whole" else start
            body = (folder / self.path[1:]).read_bytes()[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

        def log_message(self, *details):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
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
        yield folder, requests, faults
        running.shutdown()


def download(folder):
    words = ["download", "tcga", "--out", str(folder / "cohort"), "--cache", str(folder / "cache")]
    command, arguments, _ = app.parse_args(words)
    command(*arguments.args, **arguments.kwargs)
    return dacmva.Cohort.load(folder / "cohort")


def test_it_builds_the_ten_cancers_and_fetches_each_file_once(server, tmp_path):
    cohort = download(tmp_path)
    assert sorted(cohort.labels("group")) == sorted(tcga.CANCERS * 2)
    assert (cohort.a.values.shape, cohort.b.values.shape) == ((20, 900), (20, 2))
    assert download(tmp_path).fingerprint == cohort.fingerprint
    assert len(server[1]) == 3


def test_a_corrupt_file_is_refused_and_the_finished_one_is_kept(server, tmp_path):
    (server[0] / "expression.tsv.gz").write_bytes(b"corrupt")
    with pytest.raises(dacmva.DacmvaError, match="does not match the known hash"):
        download(tmp_path)
    assert [file.name for file in (tmp_path / "cache").glob("[!.]*")] == ["methylation.tsv"]


@pytest.mark.parametrize("last", [None, "whole"])
def test_a_broken_download_goes_on_where_it_stopped(server, tmp_path, last):
    _, starts, faults = server
    faults += ["cut", 503, "cut", last]
    assert download(tmp_path).a.values.shape == (20, 900)
    assert 0 == starts[0] < starts[1] == starts[2] < starts[3]


@pytest.mark.parametrize("refusals", [[503] * fetching.ATTEMPTS, [404]])
def test_it_gives_up_and_the_next_command_resumes(server, tmp_path, refusals):
    _, starts, faults = server
    faults += ["cut", *refusals]
    with pytest.raises(dacmva.DacmvaError, match="Run the command again"):
        download(tmp_path)
    assert len(starts) == 1 + len(refusals)
    starts.clear()
    assert download(tmp_path).a.values.shape == (20, 900)
    assert starts[0] > 0

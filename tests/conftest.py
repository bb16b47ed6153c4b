import os
from pathlib import Path

import pytest
from hypothesis import settings

import dacmva
from tests.support import EXAMPLE_METHODS, TINY, small_cohort

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # for the tests' own client


@pytest.fixture(scope="session")
def real_data():
    if "DACMVA_TEST_DATA" not in os.environ:
        pytest.skip("DACMVA_TEST_DATA does not name the folder of real data")
    return Path(os.environ["DACMVA_TEST_DATA"])


@pytest.fixture(scope="session")
def cohort():
    return small_cohort()


@pytest.fixture(scope="session")
def grid(cohort, tmp_path_factory):
    """Every method and baseline at two missing shares, run once for all tests that read it."""
    options = TINY | {"mp": "50,80", "method": ["all", *EXAMPLE_METHODS]}
    study = dacmva.Study(cohort, tmp_path_factory.mktemp("grid"), **options)
    return study, study.run()


@pytest.fixture(scope="module")
def one_ray():
    """A study uses a Ray that is already up, which spares each test of a file a start."""
    with dacmva.private_ray():
        yield

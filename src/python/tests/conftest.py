import pytest
from support import EVERY_TABLE, SIGNAL, TICKWEIR, Pipeline, run


@pytest.fixture
def pipeline(tmp_path):
    """Not yet started."""
    pipeline = Pipeline(tmp_path)
    yield pipeline
    pipeline.clean_up()


@pytest.fixture
def market(pipeline):
    return pipeline.start(EVERY_TABLE + SIGNAL)


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    """A folder of vendors' files for a small simulated day."""
    folder = tmp_path_factory.mktemp("day")
    run(TICKWEIR, "simulate", "--stocks", "8", "--events", "8000", "--out", folder)
    return folder

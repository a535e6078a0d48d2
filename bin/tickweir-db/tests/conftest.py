import pytest
from harness import Site, tickweir

TABLES = """
[[table]]
name = "fills"
columns = ["time timestamp", "sym symbol", "price money", "note text(16)"]
[[table]]
name = "bids"
columns = ["time timestamp", "sym symbol", "bid f64"]
"""
FILLS = """time,sym,price,note
2024-01-02T07:00:00,A,10.07,early
2024-01-02T09:30:00,B,20.5,=1+1
2024-01-02T09:30:00,A,10.01,"a,b"
2024-01-02T09:30:00,A,10.03,
2024-01-02T09:31:30.000001,A,-0.0005,last
"""
BIDS = """time,sym,bid
2024-01-02T09:30:00,A,1
2024-01-02T09:30:00,A,3
2024-01-02T09:30:00,A,2
2024-01-02T09:31:00,A,4
2024-01-02T09:31:00,B,5
"""


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()


@pytest.fixture(scope="session")
def days(tmp_path_factory):
    """Vendors' files for two simulated days."""
    folders = [tmp_path_factory.mktemp("day") for _ in range(2)]
    for seed, (folder, date) in enumerate(zip(folders, ["2024-01-02", "2024-01-03"])):
        market = ["--stocks", 12, "--events", 12000, "--seed", seed]
        tickweir("simulate", *market, "--date", date, "--out", folder)
    return folders


@pytest.fixture(scope="session")
def market(tmp_path_factory, days):
    """The first day sealed, and the second not. Tests only read it."""
    site = Site(tmp_path_factory.mktemp("market"))
    site.replay(days[0])
    site.seal()
    site.replay(days[1])
    yield site
    site.close()


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A few rows with known answers, behind a server."""
    site = Site(tmp_path_factory.mktemp("small"))
    site.configure(TABLES + '[history]\nquery_timeout = "3s"')
    site.load(fills=FILLS, bids=BIDS)
    site.seal()
    site.serve()
    yield site
    site.close()

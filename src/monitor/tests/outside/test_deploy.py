"""The files of deploy/, with the programs that read them. Grafana's part is played here."""

import json
import math
import re
import shutil
import socket
from decimal import Decimal
from urllib.parse import urlencode

import psycopg
import pytest
from processes import DEPLOY, TICKWEIR, Site, get, output, until

DASHBOARD = json.loads((DEPLOY / "grafana/tickweir.json").read_text())
RULES = (DEPLOY / "prometheus/alerts.yml").read_text()
# A name that has to be escaped as a label.
OWN_TABLE = 'a"}b\\c'


def queries(key):
    panels = DASHBOARD["panels"]
    return [(it["title"], query[key]) for it in panels for query in it["targets"] if key in query]


def expand(text, variables):
    for name, value in variables.items():
        text = text.replace(name, value)
    assert "$" not in text
    return text


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    """A pipeline that a simulated gateway feeds slowly, and Prometheus scraping it."""
    with Site(tmp_path_factory.mktemp("scraped")) as site:
        ports = ["--address", "127.0.0.1:0", "--resend-address", "127.0.0.1:0"]
        serve = [TICKWEIR, "simulate", "--serve", "--stocks", 4, "--speed", "2000/s", *ports]
        site.gateway, section = site.spawn(r'(?s)(\[\[szse.*resend_address = "\S+")', *serve)
        section += f"\n[[table]]\nname = '{OWN_TABLE}'\ncolumns = ['time timestamp']"
        site.configure(section, 'sessions = ["00:00-24:00"]\nweekends = true\nstale_after = "1s"')
        site.start()
        # These come with the pipeline's first heartbeat, a tenth of a second after it starts.
        until(lambda: "tickweir_journal_" in get(site.url + "metrics"))
        folder = shutil.copytree(DEPLOY / "prometheus", site.folder / "prometheus")
        config = folder / "prometheus.yml"
        text = config.read_text().replace("127.0.0.1:9464", site.address)
        config.write_text(text.replace("5s", "1s"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        options = [f"--config.file={config}", f"--storage.tsdb.path={folder / 'data'}"]
        site.spawn("(is ready)", "prometheus", *options, f"--web.listen-address={address}")

        def ask(query):
            answer = get(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
            return json.loads(answer)["data"]["result"]

        site.ask = ask
        yield site


def test_promtool_accepts_the_metrics_and_the_rules(scraped):
    metrics = get(scraped.url + "metrics")
    output("promtool", "check", "metrics", input=metrics)
    folder = DEPLOY / "prometheus"
    output("promtool", "check", "config", folder / "prometheus.yml")
    output("promtool", "test", "rules", folder / "alerts.test.yml")
    tests = (folder / "alerts.test.yml").read_text()
    assert all(f'alertname="{name}"' in tests for name in re.findall(r"alert: (\w+)", RULES))


def test_rules_and_manual_name_the_metrics_that_there_are(scraped):
    served = set(re.findall(r"# TYPE (\w+)", get(scraped.url + "metrics")))
    in_rules = {name.removesuffix("_bucket") for name in re.findall(r"tickweir_\w+", RULES)}
    assert in_rules <= served
    manual = (DEPLOY.parent / "docs/monitoring.md").read_text()
    assert [it for it in served if f"`{it.removeprefix('tickweir_')}`" not in manual] == []


def test_every_panel_of_prometheus_has_numbers(scraped):
    variables = {"$instance": scraped.address, "$__rate_interval": "1m"}
    for _, query in queries("expr"):
        query = expand(query, variables)
        until(lambda q=query: any(math.isfinite(float(it["value"][1])) for it in scraped.ask(q)))
    until(lambda: scraped.ask('tickweir_connections{kind="gateway"} == 1'))


def test_a_lost_gateway_raises_alerts_and_the_counts_are_the_pipelines(scraped):
    until(lambda: scraped.ask('tickweir_table_rows_total{table="flow"} > 0'))
    scraped.gateway.kill()
    until(lambda: scraped.ask('ALERTS{alertname="TickweirGatewayDown"}'))
    until(lambda: scraped.ask('ALERTS{alertname="TickweirFeedStale", alertstate="firing"}'))
    status = json.loads(scraped.tickweir("status", "--json", "--instance", scraped.instance))

    def by(label, query):
        return {it["metric"][label]: float(it["value"][1]) for it in scraped.ask(query)}

    until(lambda: by("table", "tickweir_table_rows_total")["flow"] == status["rows"]["flow"])
    assert by("table", "tickweir_table_rows_total")[OWN_TABLE] == 0
    counts = by("stage", "tickweir_latency_seconds_count")
    medians = by("stage", "histogram_quantile(0.5, tickweir_latency_seconds_bucket)")
    for stage, latency in status["latency"].items():
        assert counts[stage] == latency["samples"]
        # To within a bucket.
        assert latency["p50_ns"] / 10 < 1e9 * medians[stage] < 10 * latency["p50_ns"] + 100


def test_every_panel_of_the_history_has_the_days_figures(site):
    site.config.write_text('data_dir = "data"\nflow.rule = "eastmoney"')
    site.tickweir("simulate", "--out", "day", "--stocks", 4, "--events", 8000)
    replay = ["replay", "day", "--config", site.config]
    flow = {row["sym"]: row for row in site.table(*replay, "--data-dir", "data", "--print", "flow")}
    trades = [row for row in site.table(*replay, "--print", "trade") if row["sym"] == "600000.SH"]
    serve = [TICKWEIR, "history", "serve", "--config", site.config, "--listen", "127.0.0.1:0"]
    _, port = site.spawn(r"listening on .*:(\d+)\n", *serve)
    variables = {
        "${__from:date:YYYY-MM-DD}": "2024-01-02",
        "${__to:date:YYYY-MM-DD}": "2024-01-02",
        "$__timeFilter(time)": "time BETWEEN '2024-01-02T01:00:00.12Z' AND '2024-01-02T08:00:00Z'",
        "${sym:sqlstring}": "'600000.SH'",
    }
    answers = {}
    with psycopg.connect(host="127.0.0.1", port=port, user="grafana") as connection:
        for title, query in queries("rawSql"):
            cursor = connection.execute(expand(query, variables))
            answers[title] = rows = cursor.fetchall()
            if title.startswith("$sym"):
                assert cursor.description[0].name == "time" and rows[0][0].tzinfo
                assert len(rows) == len({row["time"][:16] for row in trades})
                assert rows == sorted(rows)
    ranking, price, turnover, bought, sold = answers.values()

    def amounts(sym, side):
        sizes = ("small", "medium", "big", "huge")
        return tuple(Decimal(flow[sym][f"{side}_{size}_amount"]) for size in sizes)

    def ranked(sym):
        inflow = sum(amounts(sym, "buy")[2:]) - sum(amounts(sym, "sell")[2:])
        return sym, inflow, Decimal(flow[sym]["total_amount"])

    assert ranking == sorted(map(ranked, flow), key=lambda row: -row[1])
    assert price[-1][1] == Decimal(trades[-1]["price"])
    assert sum(row[1] for row in turnover) == ranked("600000.SH")[2]
    assert bought[-1][1:] == amounts("600000.SH", "buy")
    assert sold[-1][1:] == amounts("600000.SH", "sell")


@pytest.mark.parametrize("unit", sorted(DEPLOY.glob("systemd/*.service")), ids=lambda it: it.stem)
def test_a_unit_is_sound_and_its_command_takes_its_arguments(unit, tmp_path):
    text = unit.read_text().replace("/usr/local/bin/tickweir", str(TICKWEIR))
    (tmp_path / unit.name).write_text(text)
    # It exits with 0 after most mistakes, but never keeps quiet about one.
    said = output("sh", "-c", 'systemd-analyze verify "$0" 2>&1', tmp_path / unit.name)
    assert unit.name not in said, said
    assert "--config" in output(*re.search("ExecStart=(.*)", text)[1].split(), "--help")


@pytest.mark.parametrize("uncommented", [False, True])
def test_the_example_configuration_passes_the_doctor(site, uncommented):
    text = (DEPLOY / "tickweir.toml").read_text()
    if uncommented:
        text = re.sub(r"(?m)^#(?=\S)", "", text)
    # This host need not have those cores, that folder or that much shared memory.
    for key, ours in [("cores", "pin = false"), ("data_dir", 'data_dir = "data"')]:
        text, count = re.subn(f"(?m)^{key} = .*", ours, text)
        assert count == 1
    site.config.write_text(text)
    (site.folder / "szse.password").write_text("secret")
    (site.folder / "host/dev/shm").mkdir(parents=True)
    assert "instance `prod`" in site.tickweir("doctor", "--config", site.config, "--root", "host")

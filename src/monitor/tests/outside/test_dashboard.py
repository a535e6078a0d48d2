"""The page in headless Chromium, against what `tickweir tail` prints."""

import re
from decimal import ROUND_HALF_UP, Decimal
from urllib.parse import quote_plus

import pytest
from playwright.sync_api import expect
from processes import Site, get, until

RED, GREEN = "rgb(240, 83, 79)", "rgb(38, 181, 131)"

# How many pixels of a chart are exactly this colour.
PIXELS = """([chart, colour]) => {
    const canvas = document.querySelectorAll("canvas")[chart];
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let at = 0; at < data.length; at += 4)
        count += `rgb(${data[at]}, ${data[at + 1]}, ${data[at + 2]})` === colour;
    return count;
}"""


def inflow(row):
    sums = [
        Decimal(row[f"{side}_big_amount"]) + Decimal(row[f"{side}_huge_amount"])
        for side in ("buy", "sell")
    ]
    return sums[0] - sums[1]


def compact(text):
    value = Decimal(text)
    power = min(3, max(0, value.adjusted()) // 3) if value else 0
    digits = (value / 1000**power).quantize(Decimal("0.01"), ROUND_HALF_UP)
    return f"{digits}{' KMB'[power]}".strip()


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("market")) as site:
        site.configure('tables = ["flow", "book"]\nflow.rule = "eastmoney"')
        site.start()
        site.push("--stocks", 5200, "--events", 200_000)
        site.flow = site.latest("flow")
        assert len(site.flow) > 5000
        yield site


def visit(page, market, address=""):
    page.goto(market.url + address)
    expect(page.locator("#count")).to_contain_text(f"{len(market.flow):,} traded")


def cell(page, row, column):
    return page.locator("#rows .row").nth(row).locator("span").nth(column)


def test_stocks_are_ranked_with_red_for_inflow(page, market):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit(page, market)
    ranked = sorted(market.flow.values(), key=inflow, reverse=True)
    expect(cell(page, 0, 1)).to_have_text(ranked[0]["sym"])
    expect(cell(page, 0, 2)).to_have_text("+" + compact(inflow(ranked[0])))
    expect(cell(page, 0, 2)).to_have_css("color", RED)
    expect(page.locator("#symbol")).to_have_text(ranked[0]["sym"])
    page.locator("#stocks").press("ArrowDown")
    expect(page.locator("#symbol")).to_have_text(ranked[1]["sym"])
    page.get_by_role("button", name="Outflow").click()
    expect(cell(page, 0, 1)).to_have_text(ranked[-1]["sym"])
    expect(cell(page, 0, 2)).to_have_css("color", GREEN)
    assert all(url.startswith(market.url) for url in requests)


def test_every_stock_can_be_reached_with_few_rows_built(page, market):
    visit(page, market)
    page.locator("#stocks").evaluate("list => { list.scrollTop = list.scrollHeight }")
    last = min(market.flow.values(), key=inflow)["sym"]
    expect(page.locator("#rows").get_by_text(last)).to_be_in_viewport()
    expect(cell(page, -1, 0)).to_have_text(str(len(market.flow)))
    assert page.locator("#rows .row").count() < 100
    page.get_by_label("Find a stock").fill("000007.sz")
    expect(page.locator("#rows .row")).to_have_count(1)
    cell(page, 0, 1).click()
    expect(page.locator("#symbol")).to_have_text("000007.SZ")
    assert page.url.endswith("#sym=000007.SZ")


def test_a_stock_has_its_charts_and_its_book(page, market):
    visit(page, market, "#sym=600000.SH")
    flow, book = market.flow["600000.SH"], market.latest("book")["600000.SH"]
    sizes = ["small", "medium", "big", "huge"]
    legends = page.locator(".legend")
    expect(legends.nth(0).locator("dd")).to_have_text(compact(flow["total_amount"]))
    for column, side in enumerate(["buy", "sell"]):
        amounts = [compact(flow[f"{side}_{size}_amount"]) for size in sizes]
        counts = [f"{int(flow[f'{side}_{size}_count']):,}" for size in sizes]
        expect(legends.nth(2 + column).locator("dd")).to_have_text(amounts)
        expect(legends.nth(4 + column).locator("dd")).to_have_text(counts)
    for chart, own, other in [(2, RED, GREEN), (3, GREEN, RED), (4, RED, GREEN), (5, GREEN, RED)]:
        until(lambda chart=chart, own=own: page.evaluate(PIXELS, [chart, own]) > 50)
        assert page.evaluate(PIXELS, [chart, other]) == 0

    # The cursor is shared, and lunch takes no room: three fifths along is early afternoon.
    plot = page.locator(".u-over").nth(3)
    plot.hover(position={"x": 0.6 * plot.bounding_box()["width"], "y": 20})
    expect(legends.nth(0).locator("dt")).to_have_text(re.compile("^13:[12]"))

    for side, best in [("bid", 0), ("ask", -1)]:
        qty, orders = (f"{int(book[f'{side}_{what}_1']):,}" for what in ("qty", "orders"))
        cells = [f"{side.title()} 1", book[f"{side}_price_1"], qty, orders]
        expect(page.locator(f"#{side}s tr").nth(best).locator("td")).to_have_text(cells)
    expect(page.locator("#latency tr")).to_have_count(5)
    expect(page.locator("#feeds td:first-child")).to_have_text(["Shanghai", "Shenzhen"])


def test_a_symbol_stays_text(page, market):
    """The simulator makes no such name, so one stock is renamed on its way to and from the page."""
    symbol = "<img src=x onerror=f()>&a=#.SH"

    def rename(route):
        url = route.request.url.replace(quote_plus(symbol, safe="*"), "600000.SH")
        route.fulfill(body=get(url).replace("600000.SH", symbol))

    page.route("**/api/*", rename)
    visit(page, market)
    page.get_by_label("Find a stock").fill("600000.SH")
    page.locator("#rows").get_by_text(symbol).click()
    for _ in ("chosen", "reloaded"):
        expect(page.locator("#symbol")).to_have_text(symbol)
        expect(page.locator("#summary")).to_contain_text(
            compact(market.flow["600000.SH"]["total_amount"])
        )
        assert page.locator("main img").count() == 0
        page.reload()
    page.unroute_all(behavior="ignoreErrors")


def test_the_page_says_when_flow_is_not_published(page, site):
    site.configure('tables = ["quote"]')
    site.start()
    page.goto(site.url)
    expect(page.locator("#no-flow")).to_be_visible()


def test_the_page_follows_a_stale_feed_a_kill_and_a_new_day(page, site):
    always = 'sessions = ["00:00-24:00"]\nweekends = true\nstale_after = "200ms"'
    site.configure(monitor=always)
    site.start()
    page.goto(site.url)
    health = page.locator("#health")
    expect(health).to_have_text("Healthy")
    expect(page.locator("#feeds")).to_have_text("No input today")
    site.push("--stocks", 3, "--events", 2000)
    expect(page.locator("#rows .row")).to_have_count(3)
    expect(health).to_contain_text("Feed `sse` is stale")
    site.pipeline.kill()
    expect(health).to_have_text("The pipeline cannot be reached")
    site.configure(monitor=always, listen=site.address)
    site.start()
    expect(health).to_contain_text("is stale")
    site.tickweir("end-day", "--config", site.config)
    expect(page.locator("#rows .row")).to_have_count(0)
    expect(page.locator(".legend dd").first).to_have_text("–")
    expect(health).to_have_text("Healthy")

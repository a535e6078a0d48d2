// The refresh loop, and the chosen stock, which the address remembers.

import { showBook } from "./book.js";
import { showCharts } from "./charts.js";
import * as common from "./common.js";
import { refreshOverview } from "./overview.js";
import { startRanking } from "./ranking.js";

const { amount, byId, direction, get, price, showFigures, signedAmount, signedPercent } = common;
const PERIOD_MS = 1000;

let chosen = symbolInAddress();

function symbolInAddress() {
  return new URLSearchParams(location.hash.slice(1)).get("sym");
}

function choose(sym) {
  chosen = sym;
  history.replaceState(null, "", `#${new URLSearchParams({ sym })}`);
  refreshStock();
}

function showStock({ sym, flow, book }) {
  byId("symbol").textContent = sym;
  const change = book?.last && book.open ? book.last / book.open - 1 : null;
  byId("last").textContent = book?.last ? price(book.last) : "";
  byId("last").className = direction(change);
  byId("incomplete").hidden = !(flow?.incomplete || book?.incomplete);
  const inflow = flow?.net_inflow.at(-1);
  showFigures(byId("summary"), [
    ["From open", signedPercent(change), direction(change)],
    ["Net inflow ¥", signedAmount(inflow), direction(inflow)],
    ["Turnover ¥", amount(flow?.turnover.at(-1))],
  ]);
  showCharts(sym, flow);
  showBook(book);
}

const refreshStock = common.refresher(
  async () => chosen && get("api/stock", { sym: chosen }),
  showStock,
);
const refreshRanking = startRanking(() => chosen, choose);

addEventListener("hashchange", () => {
  chosen = symbolInAddress();
  refreshStock();
});

showBook(null);
for (;;) {
  if (!document.hidden) await Promise.all([refreshOverview(), refreshRanking(), refreshStock()]);
  await new Promise((wake) => setTimeout(wake, PERIOD_MS));
}

// The header, the latencies and the feeds' health.

import { brief, byId, get, percent, showFigures, tableRow, whole } from "./common.js";

const STAGES = ["sequencer", "reconstruction", "per_order", "per_stock", "engines", "end_to_end"];
const FEEDS = { sse: "Shanghai", szse: "Shenzhen", tables: "Your tables" };
const STATES = { live: "good", stale: "warn", idle: "note" };

let previous = null;

export async function refreshOverview() {
  let status;
  try {
    status = await get("api/status");
  } catch (error) {
    document.body.classList.add("offline");
    return showHealth(error.name === "Error" ? error.message : "the pipeline cannot be reached");
  }
  document.body.classList.remove("offline");
  showHealth(status.health.problems.join("; "));
  document.title = `${status.instance} · tickweir`;
  byId("instance").textContent = `${status.instance} · ${status.day}`;
  byId("no-flow").hidden = "flow" in status.rows;
  showTotals(status);
  showLatency(status.latency);
  showFeeds(status);
  previous = status;
}

function showHealth(problem) {
  const [badge, text] = [byId("health"), problem || "healthy"];
  badge.className = `badge ${problem ? "alarm" : "good"}`;
  const sentence = text[0].toUpperCase() + text.slice(1);
  if (badge.textContent !== sentence) badge.textContent = sentence;
}

function rate(status, count) {
  if (previous?.generation !== status.generation || status.time <= previous.time) return null;
  return Math.round(((count(status) - count(previous)) * 1e9) / (status.time - previous.time));
}

const micros = (nanos) => (nanos < 1e6 ? (nanos / 1e3).toFixed(nanos < 1e5 ? 2 : 0) : whole(nanos / 1e3));

function showTotals(status) {
  const wholeWay = status.latency.end_to_end;
  showFigures(byId("totals"), [
    ["Stocks", whole(status.symbols)],
    ["Ticks today", brief(status.counters.ticks)],
    ["Ticks a second", whole(rate(status, (it) => it.counters.ticks))],
    ["Push to flow, p50", wholeWay ? `${micros(wholeWay.p50_ns)} µs` : "–"],
  ]);
}

function showLatency(latency) {
  const row = (stage) =>
    tableRow([
      stage.replaceAll("_", " "),
      ...["p50", "p90", "p99", "p99.9"].map((at) => micros(latency[stage][`${at}_ns`])),
    ]);
  byId("latency").replaceChildren(...STAGES.filter((stage) => latency[stage]).map(row));
}

function silence(seconds) {
  if (seconds == null) return "nothing today";
  return seconds < 120 ? `${seconds.toFixed(1)} s ago` : `${whole(seconds / 60)} min ago`;
}

function showFeeds({ health, counters, ring_fill, ...status }) {
  byId("session").textContent = health.market_open ? "market open" : "market closed";
  const row = ({ feed, state, rows, silent_seconds }) =>
    tableRow([FEEDS[feed], [`● ${state}`, STATES[state]], `${brief(rows)} rows`, silence(silent_seconds)]);
  const rows = health.feeds.map(row);
  byId("feeds").replaceChildren(...(rows.length ? rows : [tableRow([["No input today", "note"]])]));

  const fault = (label, count) => [label, whole(count), count > 0 ? "warn" : ""];
  const fill = (label, share) => [label, percent(share), share > 0.5 ? "warn" : ""];
  const { journal_lag_ms: lag, jetstream_lag_ms: behind } = counters;
  const gateways = counters.gateways_up + counters.gateways_down;
  showFigures(byId("counters"), [
    fault("Gaps", counters.gaps),
    fault("Missing ticks", counters.missing),
    ["Duplicates", whole(counters.rejected_duplicate)],
    fault("Other rejects", counters.rejected - counters.rejected_duplicate),
    fault("Incomplete books", status.incomplete_books),
    ["Journal lag", counters.input_ring_bytes ? `${whole(lag)} ms` : "off", lag > 5000 ? "warn" : ""],
    fill("Push rings", ring_fill.push),
    fill("Input ring", ring_fill.input),
    ["Producers", whole(status.producers)],
    ["Gateways", gateways ? `${counters.gateways_up} of ${gateways}` : "–", counters.gateways_down ? "warn" : ""],
    ...(behind ? [["Behind origin", `${whole(behind)} ms`, behind > 5000 ? "warn" : ""]] : []),
  ]);
}

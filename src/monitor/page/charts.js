// A stock's running totals through the day. The charts share one cursor.

import { amount, brief, byId, element, signedAmount, whole } from "./common.js";

const [UP, DOWN, ACCENT, FAINT, LINE] = ["up", "down", "accent", "faint", "line"].map((name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`),
);
const SIZES = ["Small", "Medium", "Big", "Huge"];
const REDS = ["#f5d9c4", "#f7a35c", UP, "#c2417f"];
const GREENS = ["#d3ecc8", "#a3d150", DOWN, "#1f8fae"];
/** In seconds from midnight. */
const LUNCH = { start: 11.5 * 3600, end: 13 * 3600, length: 1.5 * 3600 };
const STEPS = [1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];

let [symbol, flow, skipsLunch] = [null, null, false];

const toAxis = (time) => (skipsLunch ? Math.max(Math.min(time, LUNCH.start), time - LUNCH.length) : time);
const clock = (time, length) => new Date(1000 * time).toISOString().slice(11, 11 + length);

function tickLabel(x, step) {
  if (skipsLunch && x === LUNCH.start) return "11:30/13:00";
  return clock(skipsLunch && x > LUNCH.start ? x + LUNCH.length : x, step < 60 ? 8 : 5);
}

/** Red above zero, and green below. */
const bySign = (opacity) => (plot) => {
  const { top, height } = plot.bbox;
  const zero = Math.min(1, Math.max(0, (plot.valToPos(0, "y", true) - top) / height || 0));
  const gradient = plot.ctx.createLinearGradient(0, top, 0, top + height);
  gradient.addColorStop(zero, UP + opacity);
  gradient.addColorStop(zero, DOWN + opacity);
  return gradient;
};

/** `peers` are the columns whose scale this chart shares, so that buying and selling compare. */
function bySize(title, column, peers, colours, format) {
  const series = SIZES.map((label, size) => ({ label, stroke: colours[size] }));
  const values = () => peers.flatMap((peer) => flow[peer].flat());
  return { title, series, format, columns: () => flow[column], values };
}

function single(title, column, style, format) {
  return { title, series: [style], format, columns: () => [flow[column]], values: () => flow[column] };
}

const [AMOUNTS, COUNTS] = [["buy_amount", "sell_amount"], ["buy_count", "sell_count"]];
const CHARTS = [
  single("Turnover, ¥", "turnover", { stroke: ACCENT, fill: `${ACCENT}22` }, amount),
  single("Net inflow, ¥", "net_inflow", { stroke: bySign("ff"), fill: bySign("26") }, signedAmount),
  bySize("Bought, by order size, ¥", "buy_amount", AMOUNTS, REDS, amount),
  bySize("Sold, by order size, ¥", "sell_amount", AMOUNTS, GREENS, amount),
  bySize("Buy orders, by size", "buy_count", COUNTS, REDS, whole),
  bySize("Sell orders, by size", "sell_count", COUNTS, GREENS, whole),
];

function showLegend(legend, chart, plot) {
  const index = plot.cursor.idx ?? plot.data[0].length - 1;
  const entry = ({ label, stroke }, number) => {
    const value = element("dd", "", chart.format(plot.data[number + 1][index]));
    const time = flow?.time[index];
    if (!label) return element("div", "", element("dt", "", time ? clock(time, 8) : ""), value);
    const swatch = element("i");
    swatch.style.background = stroke;
    return element("div", "", swatch, element("dt", "", label), value);
  };
  legend.replaceChildren(...chart.series.map(entry));
}

function build(chart) {
  const [legend, area] = [element("dl", "legend"), element("div", "plot")];
  byId("charts").append(element("div", "chart", element("h3", "", chart.title), legend, area));
  const axis = { stroke: FAINT, grid: { stroke: LINE, width: 1 }, ticks: { show: false } };
  axis.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const across = (_, min, max) => (min == null ? [null, null] : [min, Math.max(max, min + 5)]);
  const up = () => {
    const values = flow ? chart.values() : [];
    return uPlot.rangeNum(Math.min(0, ...values), Math.max(1, ...values), 0.05, true);
  };
  const options = {
    width: 300,
    height: 150,
    padding: [10, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: "stock" } },
    scales: { x: { time: false, range: across }, y: { range: up } },
    axes: [
      { ...axis, size: 24, space: 62, incrs: STEPS, values: (_, xs, _a, _b, step) => xs.map((x) => tickLabel(x, step)) },
      { ...axis, size: 52, values: (_, ys) => ys.map(brief) },
    ],
    series: [{}, ...chart.series.map((style) => ({ width: 1.5, points: { show: (plot) => plot.data[0].length === 1 }, ...style }))],
    hooks: { setCursor: [(plot) => showLegend(legend, chart, plot)] },
  };
  const empty = [[], ...chart.series.map(() => [])];
  const plot = new uPlot(options, empty, area);
  new ResizeObserver(() => plot.setSize({ width: area.clientWidth, height: area.clientHeight })).observe(area);
  return () => {
    plot.setData(flow ? [flow.time.map(toAxis), ...chart.columns()] : empty);
    showLegend(legend, chart, plot);
  };
}

const redraws = CHARTS.map(build);

export function showCharts(sym, latest) {
  if (sym === symbol && latest?.turnover.at(-1) === flow?.turnover.at(-1)) return;
  [symbol, flow] = [sym, latest];
  const times = flow?.time ?? [];
  const morning = times.findLast((time) => time < LUNCH.end);
  // The last morning trades may be stamped a moment after 11:30.
  skipsLunch = morning < LUNCH.start + 60 && times.at(-1) >= LUNCH.end;
  redraws.forEach((redraw) => redraw());
}

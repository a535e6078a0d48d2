// The ranked list. Only the rows near the viewport are fetched and built, however many there are.

import { amount, byId, direction, element, get, refresher, signedAmount, whole } from "./common.js";

const ROW_HEIGHT = 26;
/** Rows beyond each edge, so that scrolling seldom meets a blank. */
const MARGIN = 20;

/** Gives the function that refreshes the list. */
export function startRanking(chosen, choose) {
  const [viewport, list, find] = ["stocks", "rows", "find"].map(byId);
  let order = "inflow";
  let page = { offset: 0, rows: [] };

  const firstVisible = () => Math.floor(viewport.scrollTop / ROW_HEIGHT);
  const visibleRows = () => Math.ceil(viewport.clientHeight / ROW_HEIGHT);
  const wantedOffset = () => Math.max(0, firstVisible() - MARGIN);

  function show(answer) {
    page = answer;
    if (!chosen() && page.rows.length) choose(page.rows[0].sym);
    byId("extent").style.height = `${page.count * ROW_HEIGHT}px`;
    list.style.transform = `translateY(${page.offset * ROW_HEIGHT}px)`;
    byId("count").textContent = `${whole(page.count)} traded · inflow of big and huge orders`;
    // Rows are kept, so that a click that spans a refresh still counts.
    while (list.children.length > page.rows.length) list.lastChild.remove();
    page.rows.forEach((stock, index) => fill(list.children[index] ?? addRow(), stock));
  }

  function addRow() {
    const row = element("div", "row", ...[1, 2, 3, 4].map(() => element("span")));
    row.role = "option";
    return list.appendChild(row);
  }

  function fill(row, stock) {
    const [rank, sym, inflow, turnover] = row.children;
    row.ariaSelected = stock.sym === chosen();
    rank.textContent = stock.rank;
    sym.textContent = stock.sym;
    sym.className = stock.incomplete ? "warn" : "";
    sym.title = stock.incomplete ? "Ticks are missing" : "";
    inflow.textContent = signedAmount(stock.net_inflow);
    inflow.className = direction(stock.net_inflow);
    turnover.textContent = amount(stock.turnover);
  }

  function select(index) {
    if (!page.rows[index]) return;
    choose(page.rows[index].sym);
    show(page);
    list.children[index].scrollIntoView({ block: "nearest" });
  }

  const refresh = refresher(() => {
    const limit = visibleRows() + 2 * MARGIN;
    return get("api/ranking", { order, find: find.value, offset: wantedOffset(), limit });
  }, show);

  function restart() {
    viewport.scrollTop = 0;
    refresh();
  }

  let isFollowing = false;
  viewport.addEventListener("scroll", async () => {
    if (isFollowing) return;
    isFollowing = true;
    for (let asked = page.offset; Math.abs(wantedOffset() - asked) > MARGIN / 2; await refresh()) {
      asked = wantedOffset();
    }
    isFollowing = false;
  });
  list.addEventListener("click", ({ target }) => {
    select([...list.children].indexOf(target.closest(".row")));
  });
  viewport.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const index = page.rows.findIndex((stock) => stock.sym === chosen());
    select(index < 0 ? firstVisible() - page.offset : index + step);
  });
  find.addEventListener("input", restart);
  for (const button of byId("orders").children) {
    button.addEventListener("click", () => {
      order = button.value;
      for (const other of byId("orders").children) other.ariaPressed = other === button;
      restart();
    });
  }
  return refresh;
}

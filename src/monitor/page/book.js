// Ten levels a side, with a bar for each level's shares.

import { byId, price, tableRow, whole } from "./common.js";

const DEPTH = 10;

export function showBook(book) {
  const { asks = [], bids = [], phase = "" } = book ?? {};
  const largest = Math.max(1, ...[...asks, ...bids].map((level) => level.qty));
  const side = (levels, label, className) =>
    Array.from({ length: DEPTH }, (_, index) => {
      const level = levels[index] ?? {};
      const cells = [[price(level.price), className], whole(level.qty), whole(level.orders)];
      const row = tableRow([`${label} ${index + 1}`, ...cells]);
      row.style.setProperty("--share", `${(100 * (level.qty ?? 0)) / largest}%`);
      return row;
    });
  byId("phase").textContent = phase.replaceAll("_", " ");
  byId("asks").replaceChildren(...side(asks, "Ask", "down").reverse());
  byId("bids").replaceChildren(...side(bids, "Bid", "up"));
}

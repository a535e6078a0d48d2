// Fetching, numbers, and building elements. Text from the pipeline only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Each cell is text, or [text, class]. */
export function tableRow(cells) {
  const cell = (content) => {
    const [text, className] = [content].flat();
    return element("td", className, text);
  };
  return element("tr", "", ...cells.map(cell));
}

/** Each figure is [label, text, class]. */
export function showFigures(list, figures) {
  const figure = ([label, text, className]) =>
    element("div", "", element("dt", "", label), element("dd", className, text));
  list.replaceChildren(...figures.map(figure));
}

export async function get(path, parameters = {}) {
  const url = `${path}?${new URLSearchParams(parameters)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** A function that loads and shows, and drops an answer that a later one has overtaken. */
export function refresher(load, show) {
  let [asked, shown] = [0, 0];
  return async () => {
    const number = ++asked;
    // The header says when the pipeline cannot be reached.
    const answer = await load().catch(() => null);
    if (answer && number > shown) {
      shown = number;
      show(answer);
    }
  };
}

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const orDash = (format) => (value) => (value == null ? "–" : format(value));
const compact = { notation: "compact", minimumFractionDigits: 2, maximumFractionDigits: 2 };

export const whole = orDash(formatter({ maximumFractionDigits: 0 }));
export const price = orDash(formatter({ minimumFractionDigits: 2, maximumFractionDigits: 4 }));
export const amount = orDash(formatter(compact));
export const signedAmount = orDash(formatter({ ...compact, signDisplay: "exceptZero" }));
export const brief = orDash(formatter({ notation: "compact", maximumSignificantDigits: 4 }));
export const percent = orDash(formatter({ style: "percent" }));
export const signedPercent = orDash(
  formatter({ style: "percent", minimumFractionDigits: 2, signDisplay: "exceptZero" }),
);

export const direction = (value) => (value > 0 ? "up" : value < 0 ? "down" : "");

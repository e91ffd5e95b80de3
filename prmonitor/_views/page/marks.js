// What the charts are drawn with.

import { heading, hidden, html, percent, svg } from "./dom.js";

export function axis(title, ticks) {
  const anchor = (at) => (at === 0 ? "start" : at === 1 ? "end" : "middle");
  return heading([hidden(title), svg("svg", { class: "axis", "aria-hidden": "true" },
    ticks.map(([at, text]) =>
      svg("text", { x: percent(at), y: 12, "text-anchor": anchor(at) }, text)))], "chart");
}

export const upright = (at, kind, y1 = 0, y2 = "100%") =>
  svg("line", { class: kind, x1: percent(at), x2: percent(at), y1, y2 });

// A bar between two shares of the width, under the whiskers of its interval.
export function barCell({ from, to, interval, kind, grid, label }, ...marks) {
  const [x, width] = [percent(Math.min(from, to)), percent(Math.abs(to - from))];
  return html("td", { class: "chart" }, svg("svg", { role: "img" },
    svg("title", {}, label),
    grid.map((at) => upright(at, "grid")),
    svg("rect", { class: `bar ${kind}`, x, width, y: 7, height: 14, rx: 2 }),
    marks,
    interval && [
      svg("line", {
        class: "whisker", x1: percent(interval[0]), x2: percent(interval[1]), y1: 14, y2: 14,
      }),
      interval.map((end) => upright(end, "whisker", 10, 18)),
    ]));
}

export const key = (shape, text) =>
  html("span", { class: "key" }, svg("svg", { "aria-hidden": "true" }, shape), text);

export const keyLine = (kind) => svg("line", { class: kind, x1: 0, x2: 20, y1: 6, y2: 6 });

export const swatch = (kind) =>
  svg("rect", { class: `bar ${kind}`, y: 1, width: 19, height: 10, rx: 2 });

export const traceKey = (metric, name) => key(svg("g", { class: metric }, keyLine("trace")), name);

export const warning = () =>
  svg("svg", { class: "sign", viewBox: "0 0 16 16", role: "img", "aria-label": "Alert:" },
    svg("path", { d: "M8 1l7.5 13.5H.5zM7.2 6v4.5h1.6V6zm0 5.5V13h1.6v-1.5z" }));

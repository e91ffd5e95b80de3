// A history as a chart and as a table.

import { setting } from "./address.js";
import { heading, html, numberCell, percent, svg, table } from "./dom.js";
import { marked } from "./estimates.js";
import { upright } from "./marks.js";
import { count, DAY, HOUR, METRICS, MINUTE, moment, outOf } from "./words.js";

const TICK_STEPS = [
  ...[2, 5, 10, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 4, 7, 14, 28, 56, 91, 182, 364, 728].map((days) => days * DAY),
];

// Pairs of a place and its label.
function ticksOf({ start, end, by_events: byEvents }) {
  if (byEvents) {
    return [0.25, 0.5, 0.75].map((share) => Math.round(share * (end - start)))
      .map((back) => [end - back, `\u2212${count(back)}`]);
  }
  const step = TICK_STEPS.find((each) => end - start <= 5 * each) ?? TICK_STEPS.at(-1);
  const label = (time) => {
    if (step > 56 * DAY) return moment(time).slice(0, 7);
    if (time % DAY) return moment(time).slice(11, step < MINUTE ? 19 : 16);
    return new Date(time)
      .toLocaleString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
  };
  const ticks = [];
  for (let time = Math.ceil(start / step) * step; time < end; time += step) {
    ticks.push([time, label(time)]);
  }
  return ticks;
}

// From onset to end. Alerts that overlap are one episode, with one onset.
function episodes(alerts) {
  const spans = alerts.map((alert) =>
    [Date.parse(alert.since), alert.resolved_at ? Date.parse(alert.resolved_at) : Infinity]);
  const merged = [];
  for (const [from, to] of spans.sort((one, other) => one[0] - other[0])) {
    const last = merged.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else merged.push([from, to]);
  }
  return merged;
}

const figureAt = (point, metric) =>
  marked({ kind: point.kinds?.[metric] ?? "exact", value: point[metric]?.[0] });

// `lines` has each metric that is drawn, and what it is called.
export function historyChart(history, lines, { floor, alerts, versions }) {
  const { start, end, points } = history;
  const values = points.flatMap((point) => lines.map(([metric]) => point[metric]?.[0] ?? 1));
  const bottom = [0.8, 0.6].find((each) => each + 0.03 < Math.min(floor || 1, ...values)) ?? 0;
  const x = (place) => Math.min(1, Math.max(0, (place - start) / (end - start)));
  const y = (value) => Math.min(1, (1 - value) / (1 - bottom));
  const middle = (point) => x((point.start + point.end) / 2);
  const level = (value, kind) =>
    svg("line", { class: kind, x1: 0, x2: "100%", y1: percent(y(value)), y2: percent(y(value)) });
  const stripe = (from, to, kind, title) =>
    svg("rect",
      { class: kind, x: percent(x(from)), width: percent(x(to) - x(from)), height: "100%" },
      title && svg("title", {}, title));

  const series = ([metric]) => {
    const known = points.filter((point) => point[metric]);
    const trace = (part) =>
      known.map((point) => `${middle(point)},${y(point[metric][part] ?? point[metric][0])}`);
    return svg("g", { class: metric },
      svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
        svg("polygon", { class: "band", points: [...trace(1), ...trace(2).reverse()].join(" ") }),
        svg("polyline", { class: "trace", points: trace(0).join(" ") })),
      known.map((point) => svg("circle", {
        cx: percent(middle(point)), cy: percent(y(point[metric][0])),
        r: points.length > 30 ? 1.5 : 2.5,
      })));
  };
  const reading = (point) => [
    placeOf(history, point),
    ...lines.map(([metric, name]) => {
      const figure = html("p", {}, figureAt(point, metric)).textContent;
      return `${name} ${figure} (${outOf(metric, point.support[METRICS.indexOf(metric)])})`;
    }),
  ].join("\n");

  return svg("svg", { class: "plot", role: "img", "aria-label": "The numbers follow as a table" },
    svg("g", {}, episodes(alerts).filter(([from, to]) => to >= start && from <= end)
      .map(([from, to]) => [
        stripe(from, to, "episode"),
        from >= start && upright(x(from), "onset"),
        to <= end && upright(x(to), "ending"),
      ])),
    [0, 1, 2, 3, 4].map((step) => bottom + (step * (1 - bottom)) / 4).map((value) => [
      level(value, "grid"),
      svg("text", { x: -8, y: percent(y(value)), dy: 4, "text-anchor": "end" }, value.toFixed(2)),
    ]),
    ticksOf(history).filter(([place]) => x(place) < 0.95).map(([place, text]) =>
      svg("text", { x: percent(x(place)), y: "100%", dy: 18, "text-anchor": "middle" }, text)),
    floor && level(floor, "floor"),
    lines.map(series),
    [...Map.groupBy(versions, ({ at }) => at)].map(([at, own], row) => [
      upright(x(at), "release"),
      svg("text", {
        x: percent(x(at)), y: "100%", dy: -6 - 14 * (row % 3), dx: x(at) < 0.7 ? 4 : -4,
        class: "release", "text-anchor": x(at) < 0.7 ? "start" : "end",
      }, `version ${own.map(({ version }) => version).join(", ")}`),
    ]),
    points.map((point) => stripe(point.start, point.end, "reading", reading(point))));
}

const placeOf = (history, point) =>
  history.by_events ? `${count(history.end - point.start)} events ago` : moment(point.start);

export function historyTable(history, lines) {
  const row = (point) => html("tr", {},
    html("th", { scope: "row" }, placeOf(history, point)),
    lines.map(([metric]) => [figureAt(point, metric), count(point.support[METRICS.indexOf(metric)])]
      .map((text) => numberCell(text))));
  const open = setting("points");
  const columns = lines.flatMap(([metric, name]) =>
    [name[0].toUpperCase() + name.slice(1), metric === "recall" ? "Actual" : "Predicted"]);
  return html("details", { open: Boolean(open) },
    html("summary", { "data-set": "points", "data-to": !open && "open" }, "As a table"),
    html("div", { class: "scroll", tabindex: 0 },
      table([heading("From"), columns.map((text) => heading(text, "number"))],
        history.points.map(row).reverse())));
}

// The two ranked charts: every precision and recall, and every drift ratio.

import { heading, html, numberCell, panel, table } from "./dom.js";
import { marked } from "./estimates.js";
import { findBox, matching } from "./find.js";
import { topOf } from "./lists.js";
import { axis, barCell, key, keyLine, swatch, upright } from "./marks.js";
import { classRow, isFiring } from "./rows.js";
import { count, fixed, outOf, range, score } from "./words.js";

export function rankedScores(view) {
  const { classes } = view.entry;
  const streams = classes.flatMap((each) =>
    [["recall", each.actual], ["precision", each.predicted]].map(([metric, support]) =>
      ({ class: each.class, each, metric, figure: each.figures[metric], support })));
  streams.sort((one, other) => one.figure.rank - other.figure.rank);
  const [shown, more] = topOf(view, "scores", matching(view, streams),
    ({ each, metric }) => isFiring(view, each.class, metric));
  const row = ({ each, metric, figure, support }) => {
    const { value, interval } = figure;
    const floor = each.floor ? `; floor ${score(each.floor)}` : "";
    return classRow(view, each.class, isFiring(view, each.class, metric), metric,
      html("td", { class: "metric" }, metric),
      numberCell(marked(figure), "value"),
      value == null
        ? html("td", { class: "chart note" }, figure.kind === "unknown" && "unknown: ",
          figure.reason)
        : barCell({
          from: 0, to: value, interval, kind: metric, grid: [0, 0.25, 0.5, 0.75, 1],
          label: `${interval ? `95% interval ${range(interval)}` : figure.reason}${floor}`,
        }, each.floor && upright(each.floor, "floor")),
      numberCell(outOf(figure.kind === "exact" ? metric : "recall", support), "support out-of"));
  };
  return panel("scores", "Precision and recall, worst first",
    [
      key(swatch("recall"), "recall"),
      key(swatch("precision"), "precision"),
      key([keyLine("whisker"), upright(0, "whisker", 2, 10), upright(1, "whisker", 2, 10)],
        "95% interval"),
      classes.some((each) => each.floor) && key(upright(0.5, "floor"), "floor"),
      streams.some(({ figure }) => figure.kind === "estimated") &&
        html("span", { class: "key" }, "\u2248 estimated"),
      streams.some(({ figure }) => figure.kind === "judged") &&
        html("span", { class: "key" }, "* the judge's view"),
    ],
    findBox(classes),
    table([
      heading("Class", "class"), heading("Metric", "metric"), heading("Value", "number value"),
      axis("Interval", [[0, "0"], [0.5, "0.5"], [1, "1"]]),
      heading("Out of", "number support out-of"),
    ], shown.map(row), { class: "ranked" }),
    more,
    !shown.length && html("p", { class: "note" }, "No class matches."));
}

// The factor by which a class's ratio is surely off. By the ratio itself, the rarest would lead.
function sureDrift({ predicted, actual, figures: { drift_ratio: { kind, interval } } }) {
  if (kind === "unknown") return 0;
  // One count is 0, where by the rule of three it might as well have been 3.
  if (!interval) return (predicted + actual) / 3;
  return Math.max(interval[0], 1 / interval[1]);
}

export function driftRatios(view) {
  const classes = view.entry.classes.filter((each) =>
    each.predicted + each.actual || each.figures.drift_ratio.value != null);
  classes.sort((one, other) => sureDrift(other) - sureDrift(one));
  const [shown, more] = topOf(view, "drift", matching(view, classes),
    (each) => isFiring(view, each.class));
  const far = shown.map((each) => each.figures.drift_ratio.value)
    .some((ratio) => ratio != null && (ratio < 0.5 || ratio > 2));
  const place = (ratio) => Math.min(1, Math.max(0, 0.5 + Math.log2(ratio) / (far ? 6 : 2)));
  const ticks = far ? [[0, "1/8"], [0.5, "1"], [1, "8"]] : [[0, "1/2"], [0.5, "1"], [1, "2"]];
  const row = (each) => {
    const { kind, value, interval } = each.figures.drift_ratio;
    return classRow(view, each.class, isFiring(view, each.class), "drift",
      numberCell(marked(each.figures.drift_ratio, fixed), "value"),
      value == null
        ? html("td", { class: "chart note" }, kind === "unknown" ? kind : "never occurs")
        : barCell({
          from: 0.5, to: place(value), interval: interval?.map(place), kind: "drift",
          grid: far ? [0, 1, 2, 4, 5, 6].map((sixths) => sixths / 6) : [0, 1],
          label: interval ? `95% interval ${range(interval)}`
            : kind === "judged" ? "the judge's view" : "never predicted",
        }, upright(0.5, "centre")),
      numberCell(count(each.predicted), "support"),
      numberCell(count(each.actual), "support"));
  };
  return panel("drift", "Drift ratio, clearest first",
    "Predicted \u00f7 actual. Below 1 the model is shy of a class; " +
      "above 1 it guesses it too often. The counts are of labelled events.",
    table([
      heading("Class", "class"), heading("Ratio", "number value"),
      axis("Interval", ticks),
      heading("Predicted", "number support"), heading("Actual", "number support"),
    ], shown.map(row), { class: "ranked" }),
    more);
}

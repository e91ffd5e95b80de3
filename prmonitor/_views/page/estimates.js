// Figures that are not plain counts: how they are marked, and what stands beside them.

import { heading, html, numberCell, panel, table, wide } from "./dom.js";
import { matching } from "./find.js";
import { FIRST_ROWS, shortened } from "./lists.js";
import { classRow, isFiring } from "./rows.js";
import { count, METRICS, score } from "./words.js";

export function marked({ kind, value, reason }, written = score) {
  if (kind === "unknown") return html("i", { class: "estimate", title: reason }, "?");
  if (kind === "exact" || value == null) return written(value);
  return html("i", { class: "estimate", title: reason }, `\u2248${written(value)}`);
}

export const headlineValue = ({ value, estimated, at_most: most }) => value == null
  ? html("i", { class: "estimate" }, `\u2264${score(most)}`)
  : marked({ kind: estimated ? "estimated" : "exact", value });

export const hitRate = ({ overall }) => marked({ ...overall, value: overall.hit_rate });

export const isBiased = ({ figures }) => METRICS.some((metric) => figures[metric].biased);

// Each class's figures beside some others, of which `other` gives the cell.
function sideBySide(view, id, classes, [own, others], other, ...captions) {
  const [shown, more] = shortened(view, id, matching(classes), FIRST_ROWS);
  const row = (each) => classRow(view, each.class, isFiring(view, each.class), id,
    METRICS.map((metric) => [numberCell(marked(each.figures[metric])), other(each, metric)]),
    numberCell(count(each.predicted), "support"));
  return classes.length > 0 && panel(id, ...captions,
    wide(table([
      heading("Class"),
      ["Precision", "Recall"].map((metric) =>
        [own, others].map((way) => heading([metric, html("br"), way], "number"))),
      heading("Labelled", "number support"),
    ], shown.map(row), { class: "listing" })),
    more);
}

export const biasTable = (view) =>
  sideBySide(view, "estimates", view.entry.classes.filter(isBiased), ["of all", "of labelled"],
    (each, metric) =>
      numberCell(score(each[metric]), each.figures[metric].biased ? "overruled" : ""),
    "Where the labelled events mislead", "Struck out: what the labelled events alone show.");

export const weightTable = (view) =>
  sideBySide(view, "weights", view.entry.classes.filter((each) => each.unweighted),
    ["weighted", "unweighted"], (each, metric) => numberCell(marked(each.unweighted[metric])),
    "With and without weights", "Unweighted, every event counts once.");

// Figures that are not plain counts: how they are marked, and what stands beside them.

import { fact, heading, html, note, numberCell, panel, table, wide } from "./dom.js";
import { matching } from "./find.js";
import { FIRST_ROWS, shortened } from "./lists.js";
import { classRow, isFiring } from "./rows.js";
import { count, METRICS, percentage, plural, score } from "./words.js";

export function marked({ kind, value, reason }, written = score) {
  if (kind === "unknown") return html("i", { class: "estimate", title: reason }, "?");
  if (kind === "exact" || value == null) return written(value);
  return html("i", { class: "estimate", title: reason },
    kind === "judged" ? `${written(value)}*` : `\u2248${written(value)}`);
}

export function headlineValue({ headline: { value, estimated, at_most: most }, overall }) {
  if (value == null) return html("i", { class: "estimate" }, `\u2264${score(most)}`);
  const inferred = overall.kind === "judged" ? "judged" : "estimated";
  return marked({ kind: estimated ? inferred : "exact", value });
}

export const hitRate = ({ overall }) => marked({ ...overall, value: overall.hit_rate });

export const isBiased = ({ figures }) => METRICS.some((metric) => figures[metric].biased);

// Each class's figures beside some others, of which `other` gives the cell.
function sideBySide(view, id, classes, [own, others], other, ...captions) {
  const [shown, more] = shortened(view, id, matching(view, classes), FIRST_ROWS);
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

export const biasTable = (view, id = "estimates") =>
  sideBySide(view, id, view.entry.classes.filter(isBiased), ["of all", "of labelled"],
    (each, metric) =>
      numberCell(score(each[metric]), each.figures[metric].biased ? "overruled" : ""),
    "Where the labelled events mislead", "Struck out: what the labelled events alone show.");

export const weightTable = (view) =>
  sideBySide(view, "weights", view.entry.classes.filter((each) => each.unweighted),
    ["weighted", "unweighted"], (each, metric) => numberCell(marked(each.unweighted[metric])),
    "With and without weights", "Unweighted, every event counts once.");

export function judgePanel({ entry: { judge } }, id = "judge") {
  if (!judge) return null;
  const { verdicts, labelled, agreement, estimated_agreement: overall, unlisted } = judge;
  return panel(id, "The judge", "How often its verdict is the same as another's.",
    html("dl", { class: "facts" },
      fact("Agrees with the model", `${percentage(judge.model_agreement)}%`,
        `of ${plural(verdicts, "verdict")}`),
      agreement != null &&
        fact("Agrees with people", `${percentage(agreement)}%`, `of ${plural(labelled, "label")}`),
      agreement != null && overall != null && labelled < verdicts && fact("Would agree with people",
        marked({ kind: "estimated", value: overall }, (share) => `${percentage(share)}%`),
        "of all verdicts, estimated")),
    unlisted > 0 && note(`No class of the model is named by ${plural(unlisted, "verdict")}.`));
}

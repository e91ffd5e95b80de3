// What is inferred for all predictions, beside what the labelled ones show.

import { fact, heading, html, numberCell, panel, table, wide } from "./dom.js";
import { matching } from "./find.js";
import { FIRST_ROWS, shortened } from "./lists.js";
import { classRow, isFiring } from "./rows.js";
import { count, METRICS, named, NONE, range, score } from "./words.js";

// Where every prediction has its label there is nothing to add.
const isEstimated = ({ estimated }) => estimated?.labelled < estimated?.predictions;

const roughly = (value) =>
  html("i", { class: "estimate" }, value == null ? NONE : `\u2248${score(value)}`);

export function estimatedWorst({ entry }) {
  const worst = isEstimated(entry) && entry.estimated.worst;
  return worst && fact("Estimated worst", roughly(worst.value),
    [named(worst.class), ` ${worst.metric}`]);
}

export function estimateTable(view) {
  if (!isEstimated(view.entry)) return null;
  const low = ({ estimated }) => Math.min(...METRICS.map((metric) => estimated[metric] ?? 2));
  const classes = view.entry.classes.filter((each) => each.estimated)
    .sort((one, other) => low(one) - low(other));
  const [shown, more] = shortened(view, "estimates", matching(classes), FIRST_ROWS);
  const row = ({ estimated, ...exact }) =>
    classRow(view, exact.class, isFiring(view, exact.class), "estimates",
      METRICS.map((metric) => {
        const interval = estimated[`${metric}_interval`];
        const believed = estimated.believed.includes(metric);
        return [
          numberCell(score(exact[metric]), believed ? "overruled" : ""),
          numberCell([roughly(estimated[metric]), interval && html("small", {}, range(interval))]),
        ];
      }),
      numberCell(`${count(estimated.labelled)} of ${count(estimated.predictions)}`, "support"));
  const overruled = classes.some((each) => each.estimated.believed.length);
  return panel("estimates", "Estimates, beside the exact figures",
    ["Figures with \u2248 are inferred for all predictions, with 95% intervals; the others count ",
      "labelled events alone", overruled && ", and are struck out where that misleads", ". ",
      view.entry.estimated.note],
    wide(table([
      heading("Class"),
      ["Precision", "Estimate", "Recall", "Estimate"].map((text) => heading(text, "number")),
      heading("Labelled", "number support"),
    ], shown.map(row), { class: "listing" })),
    more);
}

// With a join: how many predictions have a label, how many wait for one, and for how long.

import { fact, heading, html, note, numberCell, panel, table, wide } from "./dom.js";
import { matching } from "./find.js";
import { FIRST_ROWS, shortened } from "./lists.js";
import { queueForm } from "./queue.js";
import { classRow } from "./rows.js";
import { count, NONE, percentage, plural, span } from "./words.js";

export const coverage = ({ predictions, labelled }) =>
  predictions ? `${percentage(labelled / predictions)}%` : NONE;

export function labelState(view) {
  const { labels, coverage: classes } = view.entry;
  if (!labels) return null;
  const shared = view.models.filter(({ model }) => model === view.entry.model).length > 1;
  const scope = shared ? ", whole model" : "";
  const share = (each) => (each.predictions ? each.labelled / each.predictions : 2);
  const ranked = classes.toSorted((one, other) =>
    share(one) - share(other) || other.predictions - one.predictions);
  const [shown, more] = shortened(view, "labels", matching(view, ranked), FIRST_ROWS);
  const row = (each) => classRow(view, each.class, false, "labels",
    [each.predictions, each.labelled].map((number) => numberCell(count(number))),
    numberCell(coverage(each)));
  return panel("labels", "Labels",
    "Since counting began. The exact figures cover only the predictions that have a label.",
    html("dl", { class: "facts" },
      fact("Coverage", coverage(labels),
        `${count(labels.labelled)} of ${plural(labels.predictions, "prediction")}`),
      fact("Waiting", count(labels.waiting), `for a label${scope}`),
      fact("Delay", labels.delay == null ? NONE : span(labels.delay),
        labels.delay == null ? "no label yet" : "of recent labels"),
      fact("Never labelled", count(labels.expired + labels.defaulted),
        labels.defaulted
          ? `${count(labels.defaulted)} got the default label`
          : `within the wait${scope}`)),
    wide(table([
      heading("Predicted class"),
      ["Predictions", "Labelled", "Coverage"].map((text) => heading(text, "number")),
    ], shown.map(row), { class: "listing" })),
    html("div", {}, more, view.stray_labels > 0 &&
      note(`${plural(view.stray_labels, "label has", "labels have")} found no prediction.`)),
    queueForm(view));
}

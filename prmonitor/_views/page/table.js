// One row for each class, sorted by any column.

import { setter, setting } from "./address.js";
import { html, numberCell, panel, table, wide } from "./dom.js";
import { marked } from "./estimates.js";
import { matching } from "./find.js";
import { shortened } from "./lists.js";
import { classRow, isFiring } from "./rows.js";
import { count, fixed, METRICS, naturally, range, score } from "./words.js";

function cellValue(each, name) {
  if (name in each.figures) return each.figures[name].value;
  const inferred = METRICS.some((metric) => each.figures[metric].kind !== "exact");
  return (name === "predicted" && inferred ? each.estimated?.predictions : null) ?? each[name];
}

function withInterval(each, metric) {
  const figure = each.figures[metric];
  return [marked(figure), figure.interval && html("small", {}, range(figure.interval))];
}

// The key, the heading, and the cell. A column with no value in any row is left out.
const COLUMNS = [
  ["precision", "Precision", (each) => withInterval(each, "precision")],
  ["recall", "Recall", (each) => withInterval(each, "recall")],
  ["f1", "F1", (each) => marked(each.figures.f1)],
  ["roc_auc", "ROC AUC", (each) => score(each.roc_auc)],
  ["average_precision", "Avg. precision", (each) => score(each.average_precision)],
  ["drift_ratio", "Drift ratio", (each) => marked(each.figures.drift_ratio, fixed)],
  ["predicted", "Predictions", (each) => count(cellValue(each, "predicted"))],
  ["actual", "Labels", (each) => count(each.actual)],
];

// They come worst first. Undefined values come last either way.
function sorted(classes, by, sign) {
  if (!by) return classes;
  const value = (each) => cellValue(each, by);
  return classes.toSorted(by === "class"
    ? (one, other) => sign * naturally(one.class, other.class)
    : (one, other) =>
      (value(one) == null) - (value(other) == null) || sign * (value(one) - value(other)));
}

export function classTable(view, id = "classes", title = "Every class") {
  const { classes } = view.entry;
  const order = setting("sort") ?? "";
  const [by, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
  const all = sorted(classes, by, sign);
  const [shown, more] = shortened(view, "classes", matching(view, all), 20);
  const columns = COLUMNS.filter(([name]) =>
    METRICS.includes(name) || classes.some((each) => cellValue(each, name) != null));
  const sorter = ([name, text]) => html("th", {
    scope: "col", class: name !== "class" && "number",
    "aria-sort": name === by && (sign > 0 ? "ascending" : "descending"),
  }, setter("sort", order === name ? `-${name}` : name, text, `sort ${name}`));
  const row = (each) => classRow(view, each.class, isFiring(view, each.class), "classes",
    columns.map(([name, , cell]) =>
      numberCell(cell(each), METRICS.includes(name) && cellValue(each, name) != null &&
        cellValue(each, name) < each.floor ? "below" : "")));
  const floors = classes.some((each) => each.floor) ? " \u25bc is below its floor." : "";
  return panel(id, title, `Small figures are 95% intervals.${floors}`,
    wide(table([["class", "Class"], ...columns].map(sorter), shown.map(row), { class: "listing" })),
    more);
}

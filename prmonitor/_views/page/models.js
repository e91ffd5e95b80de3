// Every model, version and group, ranked by the evidence that something is wrong with it.

import { modelAddress } from "./address.js";
import { heading, html, numberCell, panel, table, wide } from "./dom.js";
import { headlineValue, hitRate } from "./estimates.js";
import { coverage } from "./labels.js";
import { FIRST_ROWS, shortened } from "./lists.js";
import { warning } from "./marks.js";
import { count, named, NONE, segmentId, segmentName } from "./words.js";

const FEW_EVENTS = 30;

// Where an event has a set of classes, accuracy and confusions have no meaning.
export const multilabel = (model) => "exact_match" in model;

export function modelTable(view) {
  // An alert may be of all versions, or of the whole model.
  const alerted = new Set(view.firing.map(segmentId));
  const firing = new Set(view.models.filter((each) =>
    [each, { ...each, version: null }, { model: each.model }]
      .some((scope) => alerted.has(segmentId(scope)))).map(segmentId));
  const [shown, more] = shortened(view, "models", view.models, FIRST_ROWS,
    (model) => firing.has(segmentId(model)));
  const joined = view.models.some((model) => model.labels);
  const row = (model) => {
    const { headline: worst, labels } = model;
    const [id, href] = [segmentId(model), modelAddress(model)];
    const current = id === segmentId(view.entry);
    return html("tr", { class: `${firing.has(id) ? "firing" : ""} ${current ? "chosen" : ""}` },
      html("th", { scope: "row" }, html("div", {}, firing.has(id) && warning(),
        html("a", { href, "aria-current": current && "true", "data-focus": `model${id}` },
          named(segmentName(model))))),
      html("td", {}, worst
        ? html("div", {}, named(worst.class), html("span", { class: "note" }, worst.metric,
          !worst.estimated && model.events < FEW_EVENTS && ", few events"))
        : html("span", { class: "note" }, labels?.labelled === 0 ? "no labels yet"
          : model.overall.kind === "unknown" ? "unknown" : "silent")),
      numberCell(worst ? headlineValue(model) : NONE, "value"),
      numberCell(hitRate(model), "accuracy"),
      numberCell(count(model.events), "support"),
      joined && numberCell(labels ? coverage(labels) : NONE, "support"));
  };
  return view.models.length > 1 && panel("models", "Models, most surely bad first",
    "Each version and group is counted apart. A low value from few events ranks lower.",
    wide(table([
      heading("Model"), heading("Worst metric"), heading("Value", "number value"),
      heading(view.models.some(multilabel) ? "Exact match" : "Accuracy", "number accuracy"),
      heading("Events", "number support"),
      joined && heading("Coverage", "number support"),
    ], shown.map(row), { class: "listing" })),
    more);
}

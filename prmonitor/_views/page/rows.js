// A class's row in any table, marked if it is chosen or has an alert.

import { classLink } from "./address.js";
import { html } from "./dom.js";
import { warning } from "./marks.js";

export const isFiring = (view, name, metric) =>
  (view.firingByClass.get(name) ?? []).some((alert) => !metric || alert.metric === metric);

export function classRow(view, name, firing, place, ...cells) {
  const kinds = [firing && "firing", name === view.name && "chosen"].filter(Boolean);
  return html("tr", { class: kinds.join(" ") },
    html("th", { scope: "row" },
      html("div", {}, firing && warning(), classLink(view, name, place))),
    cells);
}

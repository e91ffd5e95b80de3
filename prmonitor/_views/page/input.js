// Where the numbers come from, and what was left out.

import { html, note, panel } from "./dom.js";
import { shortened } from "./lists.js";
import { count, DOT, moment, plural } from "./words.js";

// One of each reason and file in turn, so that a flood of one kind hides no other.
function inTurn(rejects) {
  const kinds = Map.groupBy(rejects, ({ file, reason }) => JSON.stringify([file, reason]));
  return [...kinds.values()].flatMap((own) => [...own.entries()])
    .sort(([one], [other]) => one - other).map(([, reject]) => reject);
}

export function rejectList(view) {
  const [shown, more] = shortened(view, "rejects", inTurn(view.rejects ?? []), 3);
  const place = ({ at, source, file, line }) =>
    view.live ? `${moment(at)} UTC${DOT}${source}` : `${file}, line ${line}`;
  const hint = view.live ? "The newest of each reason." : "The first of each file and reason.";
  return shown.length > 0 && panel("rejects", "Rejected", hint,
    html("ol", {}, shown.map((each) => html("li", {},
      note(place(each), each.reason && DOT, each.reason), html("p", {}, each.detail)))),
    more);
}

export function provenance(view) {
  const { files, columns, notes, unpaired } = view;
  const line = (term, text) => text && [html("dt", {}, term), html("dd", {}, text)];
  const taken = Object.entries(columns ?? {}).map(([field, column]) => `${field} = ${column}`);
  return html("dl", { id: "input", class: "panel" },
    line("Read from", files?.map((name) => (name === "-" ? "standard input" : name)).join(", ")),
    line("Events", `${count(view.accepted)} read, ${plural(view.rejected, "row")} rejected`),
    line("Unpaired", unpaired &&
      `${plural(unpaired.predictions, "prediction")} and ${plural(unpaired.labels, "label")}, ` +
      "which no exact figure counts"),
    line("Columns", taken.join("; ")),
    line("Notes", notes?.join(" ")));
}

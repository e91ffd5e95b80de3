// The page's frame, and the order of its parts.

import { address, PRESENT } from "./address.js";
import { driftRatios, rankedScores } from "./classes.js";
import { heatMap, widthOf } from "./confusions.js";
import { fact, html, note, svg } from "./dom.js";
import { nothingYet, silence } from "./empty.js";
import { biasTable, headlineValue, hitRate, marked, weightTable } from "./estimates.js";
import { classHistory } from "./history.js";
import { incidentList } from "./incidents.js";
import { provenance, rejectList } from "./input.js";
import { labelState } from "./labels.js";
import { alertLog } from "./log.js";
import { modelTable, multilabel } from "./models.js";
import { isOld, notices, outage } from "./notices.js";
import { ruleList } from "./rules.js";
import { scoreCharts } from "./scores.js";
import { classTable } from "./table.js";
import { versionTable } from "./versions.js";
import {
  ago, count, DOT, named, naturally, period, plural, segmentId, segmentName,
} from "./words.js";

function state(view) {
  if (!view.live) return `${plural(view.accepted, "event")}${DOT}${count(view.rejected)} rejected`;
  if (view.failure) return html("span", { class: "offline" }, view.failure.state);
  if (isOld(view)) return `Events from ${ago(view, view.entry.span.to)}`;
  return view.entry?.period_held ? "A past period" : html("span", { class: "online" }, "Live");
}

function header(view) {
  const { models, entry } = view;
  // In order of name, so that the list does not move under the pointer.
  const options = models.map((model) => [segmentName(model), model])
    .sort(([one], [other]) => naturally(one, other))
    .map(([name, model]) => html("option", { value: segmentId(model) }, name));
  const windowLink = (window) => html("a", {
    href: address(entry, view.name, { ...PRESENT, window }),
    "aria-current": window === view.window && !entry.period_held && "true",
    "data-focus": `window${window}`,
  }, window);
  return html("header", {},
    html("h1", {},
      svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" },
        svg("path", { class: "low", d: "M1 1h6v4H1z" }),
        svg("path", { d: "M1 6h12v4H1zM1 11h14v4H1z" })),
      "prmonitor", !view.live && html("span", {}, ` ${view.kind}`)),
    html("div", { class: "choices" },
      entry && html("label", {}, "Model",
        html("select", { id: "model", "data-value": segmentId(entry) }, options)),
      entry && view.live && html("nav", { "aria-label": "Window" },
        "Window", html("div", {}, view.windows.map(windowLink)))),
    html("p", { class: "state" }, state(view)));
}

function tiles(view) {
  const { headline, overall, estimated, events, classes, span: covered } = view.entry;
  const scope = view.live ? "" : "All of the input, ";
  return html("div", { id: "tiles" },
    html("dl", { class: "facts" },
      headline && fact("Worst metric", headlineValue(headline),
        [named(headline.class), ` ${headline.metric}`]),
      multilabel(view.entry)
        ? fact("Exact match", hitRate(view.entry), "every class right")
        : fact("Accuracy", hitRate(view.entry), "of all events"),
      fact("Macro F1", marked({ ...overall, value: overall.macro_f1 }),
        plural(classes.length, "class", "classes")),
      fact("Labelled events", count(events))),
    overall.kind !== "exact" && estimated && note(estimated.note),
    note(named(segmentName(view.entry)), DOT, covered
      ? [scope, period(covered.from, covered.to),
        view.live && `${DOT}newest ${ago(view, covered.to)}`]
      : "All of the input",
    "weight" in view.entry && `${DOT}ratios are weighted, and counts are not`));
}

function charts(view) {
  const wordy = view.entry.classes.some((each) => widthOf(each.class) > 11) ? "wordy" : "";
  return [
    tiles(view),
    html("div", { class: `charts ${view.kind} ${wordy}` },
      rankedScores(view), view.kind !== "report" && classHistory(view),
      driftRatios(view), !multilabel(view.entry) && view.entry.events > 0 && heatMap(view)),
  ];
}

// Paper has no menu, so the other models follow the chosen one.
const otherModels = (view) => view.models.filter((entry) => entry !== view.entry)
  .map((entry, at) => classTable(
    { ...view, entry, name: null, alertsByClass: new Map() }, `classes-${at}`,
    ["Every class of ", named(segmentName(entry))]));

// A part that comes and goes keeps an empty place, so that `patch` finds the rest unmoved.
export function page(view) {
  const charted = view.entry?.summary && (view.entry.headline || view.entry.events > 0);
  const content = charted ? charts : view.entry ? silence : nothingYet;
  const places = [
    !view.live && versionTable(view),
    !view.live && provenance(view),
    (!view.live || view.now) && content(view),
    view.entry && biasTable(view),
    view.entry && weightTable(view),
    view.entry && scoreCharts(view),
    view.live && versionTable(view),
    charted && classTable(view),
    view.entry && labelState(view),
    view.entry && ruleList(view),
    !view.live && alertLog(view),
    view.entry && modelTable(view),
    view.live ? alertLog(view) : view.printing && otherModels(view),
    rejectList(view),
  ];
  return html("div", { id: "page", class: view.failure && "stale" },
    header(view),
    html("main", {},
      outage(view), notices(view), incidentList(view), places.map((part) => html("div", {}, part))),
    view.live && html("footer", {}, ["metrics", "api/v1/report", "api/v1/alerts"]
      .map((path) => html("a", { href: path }, `/${path}`))));
}

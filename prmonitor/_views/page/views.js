// The page's frame, and the order of its parts.

import { driftRatios, rankedScores } from "./classes.js";
import { heatMap, widthOf } from "./confusions.js";
import { fact, html, note, svg } from "./dom.js";
import { nothingYet, silence } from "./empty.js";
import {
  biasTable, headlineValue, hitRate, judgePanel, marked, weightTable,
} from "./estimates.js";
import { historyPanel } from "./history.js";
import { provenance, rejectList } from "./input.js";
import { labelState } from "./labels.js";
import { alertLog } from "./log.js";
import { modelTable, multilabel } from "./models.js";
import { isOld, notices, outage } from "./notices.js";
import { periodForm, windowLinks } from "./period.js";
import { ruleList } from "./rules.js";
import { scoreCharts } from "./scores.js";
import { daemonStatus } from "./status.js";
import { classTable } from "./table.js";
import { versionTable } from "./versions.js";
import {
  ago, count, DOT, named, naturally, period, plural, segmentId, segmentName,
} from "./words.js";

// By id. In a past period, those of that time stand beside today's.
export const choices = (view) =>
  new Map([...view.present ?? [], ...view.models].map((each) => [segmentId(each), each]));

function state(view) {
  if (!view.live) return `${plural(view.accepted, "event")}${DOT}${count(view.rejected)} rejected`;
  if (view.failure) return html("span", { class: "offline" }, view.failure.state);
  if (isOld(view)) return `Events from ${ago(view, view.entry.span.to)}`;
  return view.period ? "A past period" : html("span", { class: "online" }, "Live");
}

function header(view) {
  const { entry } = view;
  // In order of name, so that the list does not move under the pointer.
  const options = [...choices(view)].map(([id, model]) => [segmentName(model), id])
    .sort(([one], [other]) => naturally(one, other))
    .map(([name, id]) => html("option", { value: id }, name));
  return html("header", {},
    html("h1", {},
      svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" },
        svg("path", { class: "low", d: "M1 1h6v4H1z" }),
        svg("path", { d: "M1 6h12v4H1zM1 11h14v4H1z" })),
      "prmonitor", !view.live && html("span", {}, ` ${view.kind}`)),
    html("div", { class: "choices" },
      entry && html("label", {}, "Model",
        html("select", { id: "model", "data-value": segmentId(entry) }, options)),
      entry && view.live && windowLinks(view)),
    html("p", { class: "state" }, state(view)));
}

function tiles(view, id = "tiles") {
  const { headline, overall, estimated, events, classes, span: covered } = view.entry;
  const scope = view.models.length > 1 ? "Its part of the input" : "All of the input";
  const times = covered && period(covered.from, covered.to);
  const caption = view.live
    ? [times, covered && !view.period && `newest ${ago(view, covered.to)}`]
    : [times ? `${scope}, ${times}` : scope];
  return html("div", { id, class: "tiles", tabindex: -1 },
    html("div", { class: "caption" }, html("h2", {}, named(segmentName(view.entry))),
      note([...caption, "weight" in view.entry && "ratios are weighted, and counts are not"]
        .filter(Boolean).join(DOT))),
    html("dl", { class: "facts" },
      headline && fact("Worst metric", headlineValue(view.entry),
        [named(headline.class), ` ${headline.metric}`]),
      multilabel(view.entry)
        ? fact("Exact match", hitRate(view.entry), "every class right")
        : fact("Accuracy", hitRate(view.entry), "of all events"),
      fact("Macro F1", marked({ ...overall, value: overall.macro_f1 }),
        plural(classes.length, "class", "classes")),
      fact("Labelled events", count(events))),
    overall.kind !== "exact" && estimated &&
      note(overall.kind === "judged" && "* ", estimated.note));
}

function charts(view) {
  const wordy = view.entry.classes.some((each) => widthOf(each.class) > 11) ? "wordy" : "";
  return [
    tiles(view),
    html("div", { class: `charts ${view.period ? "past" : view.kind} ${wordy}` },
      view.period && historyPanel(view),
      rankedScores(view), !view.period && view.kind !== "report" && historyPanel(view),
      driftRatios(view), !multilabel(view.entry) && view.entry.events > 0 && heatMap(view)),
  ];
}

// Paper has no menu, so the other models follow the chosen one.
const otherModels = (view) => view.models
  .filter((entry) => segmentId(entry) !== segmentId(view.entry)).map((entry, at) => {
    const own = { ...view, entry, name: null, firingByClass: new Map() };
    return [
      tiles(own, `tiles-${at}`),
      classTable(own, `classes-${at}`, ["Every class of ", named(segmentName(entry))]),
      biasTable(own, `estimates-${at}`), judgePanel(own, `judge-${at}`),
    ];
  });

// A part that comes and goes keeps an empty place, so that `patch` finds the rest unmoved.
export function page(view) {
  const charted = view.entry?.summary && (view.entry.headline || view.entry.events > 0);
  const content = charted ? charts : view.entry ? silence : nothingYet;
  const present = view.live && view.entry && !view.period;
  const places = [
    view.period && periodForm(view),
    !view.live && versionTable(view),
    !view.live && provenance(view),
    (!view.live || view.now) && content(view),
    view.entry && biasTable(view),
    view.entry && weightTable(view),
    view.entry && judgePanel(view),
    view.entry && scoreCharts(view),
    view.live && versionTable(view),
    charted && classTable(view),
    present && labelState(view),
    present && ruleList(view),
    !view.live && alertLog(view),
    view.entry && modelTable(view),
    view.live ? alertLog(view) : view.printing && otherModels(view),
    rejectList(view),
  ];
  return html("div", { id: "page", class: view.failure && "stale" },
    header(view),
    html("main", {},
      outage(view), notices(view), daemonStatus(view), places.map((part) => html("div", {}, part))),
    view.live && html("footer", {}, ["metrics", "api/v1/report", "api/v1/alerts"]
      .map((path) => html("a", { href: path }, `/${path}`))));
}

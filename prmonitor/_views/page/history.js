// The chosen class, an attribute's value or the whole model over time, with alerts and versions.

import { WHOLE } from "./address.js";
import { concerns, hasClass, incidentLink, titleOf } from "./alerts.js";
import { html, note, panel, svg } from "./dom.js";
import { isBiased } from "./estimates.js";
import { shortened } from "./lists.js";
import { key, keyLine, traceKey, upright } from "./marks.js";
import { multilabel } from "./models.js";
import { historyChart, historyTable } from "./plot.js";
import { METRICS, MINUTE, moment, named, naturally, period } from "./words.js";

// An answer of /api/v1/history in the shape of a window's history, and where its versions begin.
function fromKept({ from, to, points }, sets) {
  const [seen, versions] = [new Set(points[0]?.versions), []];
  const drawn = points.map((point) => {
    const [start, end] = [point.start, point.end].map(Date.parse);
    for (const version of point.versions.filter((each) => !seen.has(each))) {
      versions.push({ version, at: start });
      seen.add(version);
    }
    const own = { start, end, support: [point.predicted, point.actual], kinds: {} };
    for (const metric of METRICS) {
      // Where an event has a set of classes, the whole model has a plain precision and recall.
      const { kind, value, interval } = point.figures?.[metric] ?? (sets
        ? { kind: "exact", value: point[metric] }
        : { kind: point.overall.kind, value: point.overall.hit_rate });
      own[metric] = value == null ? null : [value, ...(interval ?? [])];
      own.kinds[metric] = kind;
    }
    return own;
  });
  const [start, end] = [from, to].map(Date.parse);
  return [drawn.length > 0 && { start, end, points: drawn }, versions];
}

function within(history, [from, to]) {
  const points = history.points.filter((point) => point.end > from && point.start < to);
  return points.length > 0 &&
    { ...history, points, start: points[0].start, end: points.at(-1).end };
}

// The history keeps no attributes, so `kept` has none for a value.
function historyOf({ kept, entry, of, period: past }, row) {
  if (kept) return kept.error || (of && of !== WHOLE) ? [] : fromKept(kept, multilabel(entry));
  const history = of ? Object.hasOwn(entry.subjects ?? {}, of) && entry.subjects[of] : row.history;
  return [history && past ? within(history, past.drawn) : history, entry.version_starts];
}

function alertsOf({ alerts, incidents, entry, name, of, kept }) {
  const own = alerts.filter((alert) => alert.model === entry.model);
  if (of === WHOLE) return own;
  if (of) {
    const placed = incidents
      .filter(({ where }) => where && `${where.attribute}=${where.value}` === of);
    return own.filter((alert) =>
      alert.class === of || placed.some(({ id }) => id === alert.incident));
  }
  return own.filter((alert) =>
    hasClass(alert) && alert.class === name && (kept || concerns(alert, entry)));
}

function subjectMenu({ entry, name, of }) {
  const values = [...new Set([...Object.keys(entry.subjects), of])]
    .filter((each) => each && each !== WHOLE).sort(naturally);
  return html("label", { class: "choices" }, "Show",
    html("select", { "data-role": "of", "data-value": of ?? "" },
      html("option", { value: "" }, `class ${name}`),
      html("option", { value: WHOLE }, "the whole model"),
      values.map((value) => html("option", { value }, value))));
}

function whyNone(view, row) {
  if (view.kept?.error) return `The history cannot be read: ${view.kept.error}`;
  if (view.kept && view.of && view.of !== WHOLE) {
    return "The history keeps no attributes. Choose a window to see what it holds of this value.";
  }
  return view.live || view.of || row.history === null
    ? "It has no labelled events here."
    : "To keep this file small, only alerted and low-scoring classes have a history.";
}

function caveats({ entry, of, kept, live }, history) {
  const kinds = new Set(history.points.flatMap((point) => Object.values(point.kinds ?? {})));
  const counted = !kept || (of && multilabel(entry));
  return [
    (of || kept) && "All versions and groups are added up.",
    live && of && of !== WHOLE && "This is what the windows hold: the history keeps no attributes.",
    kinds.has("estimated") && "Some points are estimated, as the table shows.",
    kinds.has("judged") && "Some points are the judge's view, as the table shows.",
    counted && entry.classes.some(isBiased) && "It counts labelled events: no even sample.",
    counted && "weight" in entry && "It is unweighted.",
  ].filter(Boolean).join(" ");
}

function markedIncidents(view, alerts) {
  const ids = new Set(alerts.map((alert) => alert.incident));
  const own = view.incidents.filter(({ id }) => ids.has(id));
  const [shown, more] = shortened(view, "marked", own, 3);
  return html("div", { class: "marked" }, shown.map((each) =>
    note(`${moment(each.since).slice(0, 16)} UTC: `, incidentLink(each, titleOf(each)))), more);
}

export function historyPanel(view) {
  const { entry, of } = view;
  const row = entry.classes.find((each) => each.class === view.name) ?? {};
  const title = ["History of ", of === WHOLE ? "the whole model" : named(of ?? view.name)];
  const [history, starts] = historyOf(view, row);
  const menu = entry.subjects && subjectMenu(view);
  if (!history) return panel("history", title, whyNone(view, row), menu);
  const { start, end, by_events: byEvents } = history;
  const lines = of && !multilabel(entry)
    ? [["recall", "accuracy"]] : METRICS.map((metric) => [metric, metric]);
  const alerts = byEvents ? [] : alertsOf(view).filter((alert) =>
    Date.parse(alert.since) <= end && !(Date.parse(alert.resolved_at) < start));
  const versions = (starts ?? []).filter(({ at }) => at > start && at < end);
  const floor = !of && row.floor;
  return panel("history", title,
    [
      lines.toReversed().map(([metric, name]) => traceKey(metric, name)),
      floor && key(keyLine("floor"), "floor"),
      alerts.length > 0 &&
        key([
          svg("rect", { class: "episode", width: 20, height: 12 }),
          upright(0, "onset"), upright(1, "ending"),
        ], "alert, from onset to end"),
      html("span", { class: "key" },
        view.live && !view.period && (byEvents || end > view.now - MINUTE)
          ? `last ${history.window}`
          : !byEvents && period(start, end)),
    ],
    menu,
    html("div", { class: "frame" }, historyChart(history, lines, { floor, alerts, versions })),
    note(caveats(view, history)),
    view.period ? markedIncidents(view, alerts) : html("div"),
    historyTable(history, lines));
}

// What broke, in which model and since when, and what to do about it.

import { acceptance } from "./accept.js";
import { setter, setting } from "./address.js";
import {
  alertLink, fall, gravestFirst, incidentLink, isAsked, isBlind, leading, OUTCOMES, titleOf,
} from "./alerts.js";
import { html, note } from "./dom.js";
import { shortened } from "./lists.js";
import { warning } from "./marks.js";
import { ago, detailsOf, DOT, moment, named, score } from "./words.js";

// By rule, or else by diagnosis. The runbook has each at length.
const ADVICE = {
  no_data: "Check what sends these events, and the daemon's log.",
  input: "Look at the rejects below for what has changed in the messages.",
  estimate: "No label has confirmed this. Have some recent predictions labelled.",
  prediction_rate: "No label has confirmed any harm. Find out whether the class is really rarer.",
  "over-predicted": "Look for a fallback answer, or missing inputs that default to this class.",
  swapped: "Check the order of the class names, in the model and in the labelling.",
  "class mix shifted": "Look at the traffic. The model may be unchanged.",
  "new class": "Check whether the model was trained on this class.",
};

const isGrave = (view, incident) =>
  incident.severity !== "info" && !(view.live && incident.resolved_at);

const minute = (time) => `${moment(time).slice(0, 16)} UTC`;

function when(view, { since, resolved_at: end, alerts }) {
  if (!end) return `since ${minute(since)}, ${view.live ? ago(view, since) : "firing at the end"}`;
  // Least reassuring first. A withdrawn alert counts only if all were.
  const outcome = Object.keys(OUTCOMES).find((each) => alerts.some((one) => one.outcome === each));
  return `${minute(since)} to ${minute(end)}${DOT}ended: ${OUTCOMES[outcome]}`;
}

function alertList(view, incident) {
  const key = `evidence.${incident.id}`;
  const [shown, more] = shortened(view, `alerts.${incident.id}`, leading(incident), 3);
  const worded = view.printing || setting(key);
  const item = (alert) => html("li", {},
    html("b", {}, alertLink(alert, incident.id), " ",
      html("span", { class: (incident.resolved_at || !alert.resolved_at) && "fall" }, fall(alert))),
    html("span", { class: "note" }, [
      detailsOf(alert),
      alert.rule === "floor" && "below its floor",
      !incident.resolved_at && OUTCOMES[alert.outcome],
    ].filter(Boolean).map((text) => [DOT, text])),
    worded && html("p", { class: "note" }, alert.message));
  if (incident.alerts.some(isBlind)) return html("p", { class: "falls" }, incident.message);
  return html("div", { class: "falls" }, html("ol", {}, shown.map(item)), more,
    html("p", { class: "more" },
      setter(key, worded ? null : "open", worded ? "Hide the evidence" : "Show the evidence")));
}

function exampleList(view, { id, examples }) {
  const [shown, more] = shortened(view, `examples.${id}`, examples, 2);
  const item = (each) => html("li", {},
    /^https?:\/\//.test(each.url)
      ? html("a", { href: each.url, target: "_blank", rel: "noreferrer" }, named(each.id))
      : html("code", {}, named(each.id)),
    " ", named(each.label), " taken for ", named(each.prediction ?? "no class"),
    note(`${moment(each.timestamp)} UTC`, [
      each.version && `version ${each.version}`,
      ...Object.entries(each.attributes).map((pair) => pair.join(" ")),
      each.score != null && `score ${score(each.score)}`,
    ].filter(Boolean).map((text) => [DOT, named(text)])));
  return examples.length > 0 && html("div", { class: "examples" },
    html("h3", {}, "Examples"), html("ol", {}, shown.map(item)), more);
}

function nextStep(view, incident) {
  if (!view.live || incident.resolved_at) return null;
  const [{ where }, { rule, diagnosis }] = [incident, incident.alerts[incident.lead]];
  const placed = where &&
    `Look at what produces the events where ${where.attribute} is ${where.value}.`;
  return html("div", { class: "next" },
    html("h3", {}, "What to do"),
    html("p", {}, ADVICE[rule] ?? placed ?? ADVICE[diagnosis] ??
      "Look for a rollout, or a change in the inputs or the labels, at that time.", " ",
    html("a", { href: `runbook#prmonitor${rule.replaceAll("_", "")}` }, "Runbook")),
    acceptance(view, incident));
}

const opened = (view, incident) =>
  html("article", { class: `gravest ${isGrave(view, incident) ? "alert" : "alert mild"}` },
    html("div", { class: "what" },
      html("h2", {}, isGrave(view, incident) && warning(), titleOf(incident)),
      note(incident.severity, DOT, when(view, incident), DOT,
        incidentLink(incident, `incident ${incident.id}`))),
    alertList(view, incident),
    nextStep(view, incident),
    exampleList(view, incident));

const lesser = (view, incident) =>
  html("article", { class: `lesser ${isGrave(view, incident) ? "alert" : "alert mild"}` },
    html("h2", {}, isGrave(view, incident) && warning(), incidentLink(incident, titleOf(incident))),
    note(incident.severity, DOT, when(view, incident)));

// Only the one that was asked for, or else one of the model on show, is opened and can be accepted.
export function incidentList(view) {
  const all = gravestFirst(view, view.incidents);
  const own = all.find((each) => isAsked(each) ||
    (!view.period && (!each.model || !view.entry || each.model === view.entry.model)));
  const [rest, more] = shortened(view, "incidents", all.filter((each) => each !== own), 3);
  return [
    own && opened(view, own),
    rest.map((each) => (view.printing ? opened : lesser)(view, each)),
    more,
  ];
}

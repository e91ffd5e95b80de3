// One alert in words, and the order of alerts and incidents.

import { address, chosen, PRESENT, WHOLE } from "./address.js";
import { html } from "./dom.js";
import { METRICS, named, percentage, score, segmentId } from "./words.js";

const SEVERITIES = ["info", "warning", "critical"];
const QUALIFIERS = { estimate: "estimated ", weighted: "weighted " };

export const OUTCOMES = {
  worsened: "it fell further, which is a new incident",
  settled: "it did not recover, and is now the baseline",
  accepted: "accepted as the new normal",
  retired: "no longer seen",
  reconfigured: "no longer watched",
  recovered: "recovered",
  withdrawn: "withdrawn, since later events did not bear it out",
};

export const hasClass = (alert) => [...METRICS, "share"].includes(alert.metric);

// Whether it says that the daemon cannot see, and not that a model is wrong.
export const isBlind = (alert) => ["no_data", "input"].includes(alert.rule);

// The class that it is about, or else its subject in the history.
export const targetOf = (alert) => ({
  name: hasClass(alert) ? alert.class : null,
  of: alert.metric === "accuracy" ? alert.class || WHOLE : null,
});

// Only an alert on a precision or a recall is of one version, and only one on a class of one group.
export function concerns(alert, segment) {
  if (!hasClass(alert)) return alert.model === segment.model;
  const version = alert.metric === "share" ? null : segment.version;
  return segmentId(alert) === segmentId({ ...segment, version });
}

// The daemon's choice of the alert nearest to the cause, then those with the most extra errors.
export function leading(incident) {
  const errors = (alert) => (alert.expected - alert.value) * alert.support;
  const rank = (alert) =>
    (alert === incident.alerts[incident.lead] ? -1 : Number(Boolean(alert.resolved_at)));
  return incident.alerts
    .toSorted((one, other) => rank(one) - rank(other) || errors(other) - errors(one));
}

// Whether the address names it, perhaps by the id of one that has merged into it.
export const isAsked = ({ id, merged_ids: merged }) => [id, ...merged].includes(chosen().incident);

// The one that the address names, then the open ones, gravest first. A backtest keeps them all.
export function gravestFirst(view, incidents) {
  const keys = (incident) => {
    const alert = incident.alerts[incident.lead];
    return [isAsked(incident), !incident.resolved_at, SEVERITIES.indexOf(incident.severity),
      alert.expected - alert.value];
  };
  return incidents.filter((each) => !view.live || !each.resolved_at || isAsked(each))
    .map((each) => [keys(each), each])
    .sort(([one], [other]) => other.map((value, at) => value - one[at]).find(Boolean) ?? 0)
    .map(([, each]) => each);
}

export function subject({ rule, class: name, metric }) {
  if (rule === "no_data") return name ? `${name} cannot be read` : `no ${metric} are arriving`;
  if (rule === "input") return `rejects from ${name}`;
  if (rule === "prediction_rate") return `${name} share of predictions`;
  if (metric === "accuracy") return name ? `accuracy where ${name}` : "accuracy";
  return `${name} ${QUALIFIERS[rule] ?? ""}${metric}`;
}

// Its model and its cause.
export function titleOf(incident) {
  const alert = incident.alerts[incident.lead];
  const own = {
    input: `many messages from ${alert.class} are rejected`,
    prediction_rate: `${alert.class} is predicted far less often`,
    estimate: `${incident.cause}, by an estimate`,
  };
  const cause = own[alert.rule] ?? incident.cause ?? subject(alert);
  return incident.model ? `${incident.model}: ${cause}` : cause;
}

// An alert that has ended opens on its own period.
export function alertLink(alert, place) {
  if (isBlind(alert)) return named(subject(alert));
  const { name, of } = targetOf(alert);
  const past = alert.resolved_at && { from: alert.since, to: alert.resolved_at };
  const href = address(alert, name, { ...PRESENT, ...past, of, incident: alert.incident });
  return html("a", { href, "data-focus": [place, subject(alert), segmentId(alert)] },
    named(subject(alert)));
}

export function fall({ rule, expected, value }) {
  if (rule === "no_data") return "";
  if (rule === "floor") return `${score(value)} < ${score(expected)}`;
  if (["input", "prediction_rate"].includes(rule)) {
    return `${percentage(expected)}% \u2192 ${percentage(value)}%`;
  }
  return `${score(expected)} \u2192 ${rule === "estimate" ? "\u2248" : ""}${score(value)}`;
}

export const incidentLink = ({ id }, text) => html("a", {
  href: address(null, null, { ...PRESENT, incident: id }), "data-focus": `incident ${id}`,
}, text);

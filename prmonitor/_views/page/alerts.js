// One alert in words, and which of an incident's alerts speaks for it.

import { address, chosen, PRESENT } from "./address.js";
import { html } from "./dom.js";
import { METRICS, named, score, segmentId } from "./words.js";

const SEVERITIES = ["info", "warning", "critical"];
// Rules whose level is set in the config, and not learned.
export const BOUNDED = ["floor"];
const QUALIFIERS = { estimate: "estimated ", weighted: "weighted " };

export const hasClass = (alert) => METRICS.includes(alert.metric);

export const current = (incident) =>
  incident.alerts.filter((alert) => incident.resolved_at || !alert.resolved_at);

// The daemon's choice of the alert nearest to the cause, and then those with the most extra errors.
export function leading(incident) {
  const errors = (alert) => (alert.expected - alert.value) * alert.support;
  const rank = (alert) => Number(!hasClass(alert)) - 2 * (alert === incident.alerts[incident.lead]);
  return current(incident)
    .toSorted((one, other) => rank(one) - rank(other) || errors(other) - errors(one));
}

// Whether the address names it, perhaps by the id of one that has merged into it.
export const isAsked = ({ id, merged_ids: merged }) => [id, ...merged].includes(chosen().incident);

// The one that the address names, then the open ones, gravest first. A backtest keeps them all.
export function gravestFirst(view, incidents) {
  const keys = (incident) => {
    const [alert] = leading(incident);
    return [isAsked(incident), !incident.resolved_at, SEVERITIES.indexOf(incident.severity),
      alert.expected - alert.value];
  };
  return incidents.filter((each) => !view.live || !each.resolved_at || isAsked(each))
    .map((each) => [keys(each), each])
    .sort(([one], [other]) => other.map((value, at) => value - one[at]).find(Boolean) ?? 0)
    .map(([, each]) => each);
}

export function subject({ rule, class: name, metric }) {
  if (rule === "no_data") return name ? `${name} cannot be read` : `No ${metric}`;
  if (rule === "prediction_rate") return `${name} share of predictions`;
  return `${name} ${QUALIFIERS[rule] ?? ""}${metric}`.trim();
}

// An ended alert opens on its own period.
export function alertLink(alert, place) {
  const past = alert.resolved_at && { from: alert.since, to: alert.resolved_at };
  const href = address(alert.model ? alert : null, hasClass(alert) ? alert.class : null, { ...PRESENT, ...past });
  return html("a", { href, "data-focus": [place, subject(alert), segmentId(alert)] },
    named(subject(alert)));
}

export function fall({ rule, expected, value }) {
  if (rule === "no_data") return "";
  if (BOUNDED.includes(rule)) return `${score(value)} < ${score(expected)}`;
  return `${score(expected)} \u2192 ${rule === "estimate" ? "\u2248" : ""}${score(value)}`;
}

export const incidentLink = ({ id }, text) => html("a", {
  href: address(null, null, { ...PRESENT, incident: id }), "data-focus": `incident ${id}`,
}, text);

// One alert in words, and which of an incident's alerts speaks for it.

import { address, chosen, PRESENT } from "./address.js";
import { html } from "./dom.js";
import { METRICS, named, score, segmentId } from "./words.js";

const SEVERITIES = ["info", "warning", "critical"];
// Rules whose level is set in the config, and not learned.
export const BOUNDED = ["floor", "ceiling"];

export const hasClass = (alert) => METRICS.includes(alert.metric);

export const current = (incident) =>
  incident.alerts.filter((alert) => incident.resolved_at || !alert.resolved_at);

// The most extra errors. A rule that learns goes first, since it knows when the trouble began.
export function leading(incident) {
  const errors = (alert) => (alert.expected - alert.value) * alert.support;
  const rank = (alert) => (!hasClass(alert) ? 3 : alert.rule === "estimate" ? 2
    : Number(BOUNDED.includes(alert.rule)));
  return current(incident)
    .toSorted((one, other) => rank(one) - rank(other) || errors(other) - errors(one));
}

// The one that the address names, then the open ones, gravest first. A backtest keeps them all.
export function gravestFirst(view, incidents) {
  const { incident: asked } = chosen();
  const keys = (incident) => {
    const [alert] = leading(incident);
    return [incident.id === asked, !incident.resolved_at, SEVERITIES.indexOf(incident.severity),
      alert.expected - alert.value];
  };
  return incidents.filter((each) => !view.live || !each.resolved_at || each.id === asked)
    .map((each) => [keys(each), each])
    .sort(([one], [other]) => other.map((value, at) => value - one[at]).find(Boolean) ?? 0)
    .map(([, each]) => each);
}

export const subject = (alert) =>
  `${alert.class} ${alert.rule === "estimate" ? "estimated " : ""}${alert.metric}`.trim();

// An ended alert opens on its own period.
export function alertLink(alert, place) {
  const past = alert.resolved_at && { from: alert.since, to: alert.resolved_at };
  const href = address(alert, hasClass(alert) ? alert.class : null, { ...PRESENT, ...past });
  return html("a", { href, "data-focus": [place, subject(alert), segmentId(alert)] },
    named(subject(alert)));
}

export function fall({ rule, expected, value }) {
  if (BOUNDED.includes(rule)) return `${score(value)} < ${score(expected)}`;
  return `${score(expected)} \u2192 ${rule === "estimate" ? "\u2248" : ""}${score(value)}`;
}

export const incidentLink = ({ id }, text) => html("a", {
  href: address(null, null, { ...PRESENT, incident: id }), "data-focus": `incident ${id}`,
}, text);

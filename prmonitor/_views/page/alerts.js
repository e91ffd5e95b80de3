// Which class broke, since when and why.

import { address, PRESENT } from "./address.js";
import { fact, html } from "./dom.js";
import { shortened } from "./lists.js";
import { warning } from "./marks.js";
import { blindness, notice } from "./notices.js";
import { ago, DOT, iso, moment, named, plural, score, segmentId, segmentName } from "./words.js";

// One incident for each class and metric, however many rules fire on it. The drop rule leads,
// since it knows when the trouble began.
export function incidents(alerts) {
  const found = new Map();
  for (const alert of alerts) {
    const ended = alert.resolved_at && [alert.rule, alert.started_at];
    const id = JSON.stringify([segmentId(alert), alert.class, alert.metric, ended]);
    const others = found.get(id) ?? [];
    found.set(id, alert.rule === "drop" ? [alert, ...others] : [...others, alert]);
  }
  const shortfall = ([alert]) => alert.expected - alert.value;
  return [...found.values()].sort((one, other) => shortfall(other) - shortfall(one));
}

// An ended alert opens on its own period.
export function alertLink(alert, place) {
  const past = alert.resolved_at && { from: alert.since, to: alert.resolved_at };
  const href = address(alert, alert.class, { ...PRESENT, ...past });
  return html("a", { href, "data-focus": [place, alert.metric, alert.class, segmentId(alert)] },
    named(alert.class), ` ${alert.metric}`);
}

const headline = (alert) =>
  html("h2", {}, warning(), alertLink(alert, "firing"), " ",
    html("span", { class: "fall" }, alert.rule === "drop"
      ? `${score(alert.expected)} \u2192 ${score(alert.value)}`
      : `${score(alert.value)} < ${score(alert.expected)}`));

export const sentences = (alerts) =>
  html("div", { class: "sentences" }, alerts.map(({ message }) => html("p", {}, message)));

function gravestIncident(view, alerts) {
  const [alert] = alerts;
  const since = Date.parse(alert.since);
  const today = view.live && iso(since).slice(0, 10) === iso(view.now).slice(0, 10);
  const rules = `${alerts.map(({ rule }) => rule).join(" and ")} alert${alerts[1] ? "s" : ""}`;
  return html("article", { class: "gravest" },
    html("div", { class: "what" },
      headline(alert), html("p", { class: "note" }, named(segmentName(alert)), DOT, rules)),
    html("dl", {},
      fact("Since", `${moment(since).slice(today ? 11 : 0, 16)} UTC`,
        view.live ? ago(view, since) : "firing at the end"),
      fact("Why", alert.diagnosis,
        alert.drift_ratio == null ? "never occurs" : `drift ratio ${score(alert.drift_ratio)}`)),
    sentences(alerts));
}

const lesserIncident = (alerts) =>
  html("article", { class: "lesser" }, headline(alerts[0]), sentences(alerts));

export function firingAlerts(view) {
  const blind = blindness(view);
  const firing = incidents(view.alerts.filter((alert) => !alert.resolved_at));
  const [shown, more] = shortened(view, "firing", firing, 3);
  const calm = view.live
    ? "No alert is firing."
    : view.alerts.length
      ? `${plural(view.alerts.length, "alert")} would have been raised, and ended.`
      : "No alert would have been raised.";
  const verdict = view.kind !== "report" && !blind.length &&
    html("strong", { class: (view.live || !view.alerts.length) && "calm" }, calm, " ");
  return html("section", { id: "alerts", "aria-label": "Alerts" },
    html("div", {}, blind.map((text) => notice(text))),
    firing.length > 0 && html("div", { class: "alert" },
      gravestIncident(view, shown[0]), shown.slice(1).map(lesserIncident), more),
    !firing.length && view.entry?.summary &&
      html("p", { class: "summary" }, verdict, view.entry.summary));
}

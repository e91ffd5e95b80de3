// The alerts that have ended, or all those of a backtest, each with its span.

import { alertLink, incidentLink, OUTCOMES } from "./alerts.js";
import { html, panel, percent, svg } from "./dom.js";
import { shortened } from "./lists.js";
import { DOT, moment, period, plural, span } from "./words.js";

// Where in the whole backtest it lies.
function spanBar(view, alert) {
  const [first, last] = [view.first_event_at, view.last_event_at].map(Date.parse);
  const x = (time) => Math.min(1, Math.max(0, (Date.parse(time) - first) / (last - first || 1)));
  const [from, to] = [x(alert.since), alert.resolved_at ? x(alert.resolved_at) : 1];
  return svg("svg", { class: "span", "aria-hidden": "true" },
    svg("rect", { class: "track", width: "100%", height: "100%" }),
    svg("rect", { x: percent(from), width: percent(Math.max(to - from, 0.003)), height: "100%" }));
}

export function alertLog(view) {
  const alerts = view.alerts.filter((alert) => !view.live || alert.resolved_at);
  if (!alerts.length) return null;
  const order = (one, other) => Date.parse(one.started_at) - Date.parse(other.started_at);
  alerts.sort(view.live ? (one, other) => order(other, one) : order);
  const [shown, more] = shortened(view, "log", alerts, 8);
  const item = (alert) => {
    const { started_at: start, resolved_at: end } = alert;
    const when = end
      ? `${period(start, end)}${DOT}after ${span(new Date(end) - new Date(start))}: ${
        OUTCOMES[alert.outcome]}`
      : `${moment(start)} UTC${DOT}firing at the end`;
    return html("li", {},
      html("p", {},
        alertLink(alert, start + alert.rule),
        html("span", { class: "note" }, `${DOT}${alert.rule} alert from ${when}`)),
      !view.live && spanBar(view, alert),
      html("p", {}, alert.message, " ",
        html("span", { class: "note" }, incidentLink({ id: alert.incident }, "Its incident"))));
  };
  const [title, hint] = view.live
    ? ["Ended alerts", "Newest first."]
    : [`${plural(alerts.length, "alert")} would have been raised`,
      `Oldest first. Each bar spans ${period(view.first_event_at, view.last_event_at)}.`];
  return panel("log", title, hint, html("ol", {}, shown.map(item)), more);
}

// Accepting an incident: what it will change, and the request that does it.

import { isBlind, subject } from "./alerts.js";
import { command } from "./commands.js";
import { ask } from "./data.js";
import { action, html, note } from "./dom.js";
import { listed, named, plural, score } from "./words.js";

const CONSEQUENCES = {
  no_data: "This silence raises no alert. The next one, after events have come again, does.",
  input: "This share of rejects becomes the usual one, and only a further rise raises an alert.",
  prediction_rate: "The class's present share of predictions becomes its usual one.",
};

// A floor is a promise, and a source that is down is no level.
const isAcceptable = (alert) =>
  !alert.resolved_at && alert.rule !== "floor" && alert.metric !== "source";

function consequences(incident) {
  const ending = incident.alerts.filter(isAcceptable);
  const levels = ending.filter((alert) => !(alert.rule in CONSEQUENCES))
    .map((alert) => [named(subject(alert)), ` at ${score(alert.value)}`]);
  const floors = incident.alerts.filter((alert) => !alert.resolved_at && alert.rule === "floor");
  return html("p", {}, `This ends ${plural(ending.length, "alert")}, and cannot be undone. `,
    levels.length > 0 && ["The levels since the onset become the baselines: ", listed(levels),
      ", and those of other classes that this cause has lowered. Only a further fall alerts. "],
    [...new Set(ending.map(({ rule }) => CONSEQUENCES[rule]))].join(" "),
    floors.length > 0 && ` ${plural(floors.length, "floor alert")} will go on.`);
}

export function acceptance(view, incident) {
  if (!incident.alerts.some(isAcceptable)) {
    return !incident.alerts.some(isBlind) &&
      note("A floor cannot be accepted. If it is too high, lower alerts.floor in the config.");
  }
  const { id } = incident;
  const { stage, error } = view.accepting?.id === id ? view.accepting : {};
  if (!stage) {
    return html("div", { class: "accept" },
      action("propose", id, "Accept as the new normal\u2026"));
  }
  const allowed = view.access.may_accept;
  return html("div", { class: "accept confirm", role: "group", "aria-label": "Accept" },
    html("div", { tabindex: -1, "data-focus": "proposal" }, consequences(incident)),
    html("p", { class: "more" },
      allowed && action("accept", id, stage === "sent" ? "Accepting\u2026" : "Accept",
        { class: "primary", "aria-disabled": stage === "sent" && "true" }),
      action("cancel", id, "Cancel")),
    html("p", { role: "alert", class: "worse" },
      error && `The daemon did not confirm it: ${error}`),
    note(allowed
      ? "The button tells only this daemon. With replicas, give each one's address to this command:"
      : "At this address, the page can accept only if the daemon has http.token or " +
        "http.basic_auth. Where posting is open, run:"),
    command(view, `accept ${id}`));
}

export const sendAcceptance = (id) =>
  ask(`api/v1/incidents/${encodeURIComponent(id)}/accept`, {}, { method: "POST" });

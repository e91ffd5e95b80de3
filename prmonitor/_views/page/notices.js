// What the reader must know before trusting the numbers.

import { html } from "./dom.js";
import { FIRST_ROWS } from "./lists.js";
import { ago, count, HOUR, MINUTE, moment, period, plural } from "./words.js";

export const notice = (...text) => html("p", { class: "notice" }, text);

export const outage = (view) => html("div", { role: "status" }, view.failure && notice(
  `The daemon ${view.failure.reason}. `,
  view.now ? `These numbers are from ${moment(view.now)} UTC.` : "Retrying."));

// A window follows the events' own clock, so it may lie wholly in the past.
export const isOld = (view) => view.live && !view.period && view.entry?.span &&
  view.now - Date.parse(view.entry.span.to) > Math.max(view.length ?? HOUR, 5 * MINUTE);

function ageNotice(view) {
  const { from, to } = view.entry.span;
  return notice(`These events are old: they are from ${period(from, to)}, ${ago(view, to)}.`);
}

function rejectNotice(view) {
  const counts = Object.entries(view.rejectCounts ?? {}).filter(([, number]) => number)
    .sort(([, one], [, other]) => other - one);
  const total = view.rejected ?? counts.reduce((sum, [, number]) => sum + number, 0);
  const raised = view.alerts.some((alert) => alert.rule === "input" && !alert.resolved_at);
  if (!total || raised) return null;
  const [example] = view.rejects;
  return html("p", { class: "notice", id: "rejected" },
    `${plural(total, view.live ? "event" : "row")} rejected and not counted`,
    counts.length ? `: ${counts.map(([why, number]) => `${why} ${count(number)}`).join(", ")}` : "",
    ". ",
    example && html("span", { class: "note" },
      view.live ? `The last, ${ago(view, example.at)}: ` : "The first: ", example.detail));
}

function gateNotice({ gate }) {
  if (!gate) return null;
  const { floor, breaches, left_out: leftOut } = gate;
  const verdict = breaches.length
    ? `Failed the floor of ${floor}, with ${plural(breaches.length, "metric")} below it`
    : `Passed the floor of ${floor}`;
  return html("div", { id: "gate", class: breaches.length ? "alert" : "summary" },
    html("strong", { class: breaches.length ? "fall" : "calm" }, verdict),
    leftOut ? `, ${leftOut}.` : ".",
    breaches.slice(0, FIRST_ROWS).map((text) => html("p", {}, text)));
}

export const notices = (view) => html("div", { id: "notices" },
  view.gone?.map((text) => notice(text)),
  isOld(view) && ageNotice(view),
  gateNotice(view),
  rejectNotice(view),
  view.warnings?.map((text) => notice(`Warning: ${text}`)));

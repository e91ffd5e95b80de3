// What the reader must know before trusting the numbers.

import { address, PRESENT } from "./address.js";
import { html } from "./dom.js";
import { FIRST_ROWS } from "./lists.js";
import { ago, count, HOUR, MINUTE, moment, period, plural } from "./words.js";

export const notice = (...text) => html("p", { class: "notice" }, text);

// Why the absence of an alert may mean nothing.
export function blindness({ kafka_down: kafka, sql_down: sql, missing_topics: missing, backlog }) {
  const down = [kafka && "Kafka", ...(sql ?? []).map((name) => `The SQL source ${name}`)];
  return [
    ...down.filter(Boolean).map((source) =>
      `${source} cannot be read, so these numbers may be old. The daemon's log says why.`),
    !kafka && backlog &&
      "Reading a backlog: the numbers are behind, and new alerts are held until it is read.",
    !kafka && missing?.length > 0 && `Kafka has no readable topic called ${missing.join(" or ")}.`,
  ].filter(Boolean);
}

export const outage = (view) => html("div", { role: "status" }, view.failure && notice(
  `The daemon does not answer (${view.failure.reason}). `,
  view.now ? `These numbers are from ${moment(view.now)} UTC.` : "Retrying."));

// A window follows the events' own clock, so it may lie wholly in the past.
export const isOld = (view) => view.live && !view.period && view.entry?.span &&
  view.now - Date.parse(view.entry.span.to) > Math.max(view.length ?? HOUR, 5 * MINUTE);

function pastNotice(view) {
  const { period: asked, entry } = view;
  const back = html("a", { href: address(entry, view.name, PRESENT) }, "Back to the present");
  if (!entry?.span) return null;
  const shown = `${period(entry.span.from, entry.span.to)}, ${ago(view, entry.span.to)}`;
  if (isOld(view)) return notice(`These events are old: they are from ${shown}.`);
  if (!asked) return null;
  const alert = `The alert ran from ${period(asked.from, asked.to)}. `;
  return entry.period_held
    ? notice(alert, `These numbers are the nearest that are kept: ${shown}. `, back)
    : notice(alert, `No window holds that period any more, so these are from ${shown}. `, back);
}

function rejectNotice(view) {
  const counts = Object.entries(view.rejectCounts ?? {}).filter(([, number]) => number)
    .sort(([, one], [, other]) => other - one);
  const total = view.rejected ?? counts.reduce((sum, [, number]) => sum + number, 0);
  if (!total) return null;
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
  view.live && pastNotice(view),
  gateNotice(view),
  rejectNotice(view),
  view.warnings?.map((text) => notice(`Warning: ${text}`)));

// Names, numbers and times as the page writes them, and the links that choose what it shows.

const METRICS = ["precision", "recall"];
const NONE = "\u2013";
const DOT = " \u00b7 ";
const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];

const count = (number) => number.toLocaleString("en-US");

const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

// Two digits, unless those would make a class with errors look perfect, or one with hits dead.
function score(value) {
  if (value == null) return NONE;
  if (value >= 0.995 && value < 1) return Math.min(value, 0.999).toFixed(3);
  if (value > 0 && value < 0.005) return Math.max(value, 0.001).toFixed(3);
  return value.toFixed(2);
}

const range = ([low, high]) => `${score(low)} to ${score(high)}`;

// In UTC, like the alerts' sentences.
const iso = (time) => new Date(time).toISOString();
const moment = (time) => `${iso(time).slice(0, 10)} ${iso(time).slice(11, 19)}`;

function span(length) {
  if (length < 2 * MINUTE) return `${Math.max(0, Math.round(length / 1000))} s`;
  if (length < 2 * HOUR) return `${Math.round(length / MINUTE)} min`;
  return length < 2 * DAY ? `${Math.round(length / HOUR)} h` : `${Math.round(length / DAY)} days`;
}

// A segment is a model, or one version or group of it. Alerts name theirs by the same fields.
const labelsOf = ({ model, version, groups }) =>
  ({ model, ...(version && { version }), ...groups });

const segmentId = (segment) => JSON.stringify(labelsOf(segment));

function segmentName(segment) {
  const { model, ...rest } = labelsOf(segment);
  const details = Object.entries(rest).map(([label, value]) => `${label} ${value}`);
  return details.length ? `${model} (${details.join(", ")})` : model;
}

// The choice lives in the address, so that it can be shared and the back button works.
const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function address(segment, name, window = chosen().window) {
  const parts = { ...(segment && labelsOf(segment)), class: name, window };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value != null))}`;
}

const named = (name) => html("bdi", { class: "name", title: name }, name);

// `place` tells apart a class's several links, so that focus can follow one when rows move.
function classLink(view, name, place) {
  const href = address(view.entry, name);
  const current = name === view.name && "true";
  return html("a", { href, "aria-current": current, "data-focus": place + href }, named(name));
}

const warning = () =>
  svg("svg", { class: "sign", viewBox: "0 0 16 16", role: "img", "aria-label": "Alert:" },
    svg("path", { d: "M8 1l7.5 13.5H.5zM7.2 6v4.5h1.6V6zm0 5.5V13h1.6v-1.5z" }));

// Lists start short, but for a few `urgent` items. `lengths` holds how far each has been opened.
const lengths = new Map();

function shortened(list, items, first, urgent = () => false) {
  const most = lengths.get(list) ?? first;
  const shown = [...items.slice(0, most), ...items.slice(most).filter(urgent).slice(0, first)];
  const button = (length, text) =>
    html("button", { "data-list": list, "data-length": length, "data-focus": list }, text);
  const more = items.length > shown.length
    ? [button(most * 5, "Show more"), `${count(shown.length)} of ${count(items.length)} shown`]
    : most > first && button(first, "Show fewer");
  return [shown, more && html("p", { class: "more" }, more)];
}

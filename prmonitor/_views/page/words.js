// Names, numbers and times as the page writes them.

import { html, spelt } from "./dom.js";

export const METRICS = ["precision", "recall"];
export const NONE = "\u2013";
export const DOT = " \u00b7 ";
export const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];

export const count = (number) => number.toLocaleString("en-US");

export const plural = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;

// What a metric is a share of.
export const outOf = (metric, number) =>
  plural(number, metric === "recall" ? "label" : "prediction");

// An exact half goes to the even digit, as in the sentences that Python writes: 0.625 is 0.62.
export function fixed(value, digits = 2) {
  if (value == null) return NONE;
  const half = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  const scale = 10 ** digits;
  return (half ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(digits);
}

// Two digits, unless those would make a class with errors look perfect, or one with hits dead.
export function score(value) {
  if (value >= 0.995 && value < 1) return fixed(Math.min(value, 0.999), 3);
  if (value > 0 && value < 0.005) return fixed(Math.max(value, 0.001), 3);
  return fixed(value);
}

// Of a long list, the first few.
export function listed(names, most = 3) {
  const all = names.length > most + 1
    ? [...names.slice(0, most), `${count(names.length - most)} more`] : names;
  return all.map((name, at) => [at === 0 ? "" : at < all.length - 1 ? ", " : " and ", name]);
}

export const range = ([low, high]) => `${score(low)} to ${score(high)}`;

// In percent, and never 0 or 100 by rounding.
export function percentage(share) {
  if (share > 0 && share < 0.01) return "<1";
  return share > 0.99 && share < 1 ? ">99" : fixed(100 * share, 0);
}

// In UTC, like the alerts' sentences.
export const iso = (time) => new Date(time).toISOString();
export const moment = (time) => `${iso(time).slice(0, 10)} ${iso(time).slice(11, 19)}`;

export function period(from, to) {
  const [first, last] = [moment(from), moment(to)];
  if (first === last) return `${first} UTC`;
  return `${first} to ${last.slice(first.slice(0, 10) === last.slice(0, 10) ? 11 : 0)} UTC`;
}

export function span(length) {
  if (length < 2 * MINUTE) return `${Math.max(0, Math.round(length / 1000))} s`;
  if (length < 2 * HOUR) return `${Math.round(length / MINUTE)} min`;
  return length < 2 * DAY ? `${Math.round(length / HOUR)} h` : `${Math.round(length / DAY)} days`;
}

// By the daemon's clock, since the reader's may be wrong.
export const ago = (view, time) => `${span(view.now - new Date(time))} ago`;

export const naturally = (one, other) => one.localeCompare(other, "en", { numeric: true });

// A segment is a model, or one version or group of it. Alerts name theirs by the same fields.
export const labelsOf = ({ model, version, groups }) =>
  ({ model, ...(version && { version }), ...groups });

export const segmentId = (segment) => JSON.stringify(labelsOf(segment));

// Gives each segment the groups that its model has and that its own events have no value for.
export function withLacking(segments) {
  const names = new Map([...Map.groupBy(segments, (each) => each.model)].map(([model, own]) =>
    [model, [...new Set(own.flatMap((each) => Object.keys(each.groups)))]]));
  return segments.map((each) => ({
    ...each, lacking: names.get(each.model).filter((name) => !Object.hasOwn(each.groups, name)),
  }));
}

export function detailsOf(segment) {
  const { model: _, ...rest } = labelsOf(segment);
  return [
    ...Object.entries(rest).map(([label, value]) => `${label} ${value}`),
    ...(segment.lacking ?? []).map((label) => `no ${label}`),
  ].join(", ");
}

// Events that name no model are the model "default", which says nothing beside a group's name.
export function segmentName(segment) {
  const [{ model }, details] = [segment, detailsOf(segment)];
  if (!details) return model;
  return model === "default" ? details : `${model} (${details})`;
}

// Never cut, since any part may be what tells two names apart. Quotes show spaces at the ends.
export function named(name) {
  const unseen = /^[\p{Default_Ignorable_Code_Point}\p{M}\u2800]+$/u.test(name.trim());
  const text = unseen ? [...name].map(spelt).join("") : name;
  return html("bdi", { class: "name" }, text && text === text.trim() ? text : `"${text}"`);
}

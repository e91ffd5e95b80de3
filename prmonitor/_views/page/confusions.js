// The confusion matrix, or with many classes the part of it around the chosen one.

import { classLink } from "./address.js";
import { heading, html, panel, table } from "./dom.js";
import { isBiased } from "./estimates.js";
import { classRow, isFiring } from "./rows.js";
import { count, named, percentage } from "./words.js";

const MOST_CLASSES = 10;
const MOST_NAMED = 4; // on each side of the chosen class
const SHADES = [0.01, 0.03, 0.06, 0.12, 0.25, 0.5]; // the least share that gets each shade
const HEADING_ROOM = 45; // letters, across the narrowest screen

const largest = (confusions, side, name, most) => confusions.filter((cell) => cell[side] === name)
  .sort((one, other) => other.count - one.count).slice(0, most);

// The chosen class and those that it is confused with, then likewise for the worst classes.
function neighbourhood({ confusions }, seen, name) {
  if (seen.length <= MOST_CLASSES) return seen;
  const names = [name, ...seen.slice(0, MOST_CLASSES)].flatMap((each) => {
    const most = each === name ? MOST_NAMED : 1;
    return [
      each,
      ...largest(confusions, "actual", each, most).map((cell) => cell.predicted),
      ...largest(confusions, "predicted", each, most).map((cell) => cell.actual),
    ];
  });
  return [...new Set(names)].filter((each) => seen.includes(each)).slice(0, MOST_CLASSES);
}

function partners(view) {
  const list = (lead, side, partner) => {
    const cells = largest(view.entry.confusions, side, view.name, MOST_NAMED);
    return cells.length > 0 && html("p", {}, lead, cells.map((cell, at) =>
      [at ? ", " : "", classLink(view, cell[partner], side), ` (${count(cell.count)})`]), ".");
  };
  return html("div", { class: "partners" },
    list([html("b", {}, named(view.name)), " is taken for "], "actual", "predicted"),
    list(["Taken for ", html("b", {}, named(view.name)), ": "], "predicted", "actual"));
}

function heatCell({ name, actual }, events, guess) {
  const share = events / actual;
  const shade = `shade-${SHADES.filter((least) => share >= least).length}`;
  const guessed = guess ?? "a class with no column here";
  return html("td", {
    class: guess === name ? "hit" : events > 0 && shade,
    title: events > 0 && `${count(events)} of ${count(actual)} ${name} predicted as ${guessed}`,
  }, events ? percentage(share) : "");
}

// East Asian characters take the room of two letters.
export const widthOf = (name) => name.replace(/[\u2e80-\uffff]/g, "ww").length;

export function heatMap(view) {
  const { classes, confusions } = view.entry;
  const seen = classes.filter((each) => each.predicted + each.actual).map((each) => each.class);
  const names = neighbourhood(view.entry, seen, view.name);
  const rows = names.map((name) => {
    const { actual, true_positives: hits } = classes.find((each) => each.class === name);
    const errors = confusions.filter((cell) => cell.actual === name);
    const cells = names.map((other) =>
      other === name ? hits : errors.find((cell) => cell.predicted === other)?.count ?? 0);
    return { name, actual, cells, rest: Math.max(0, cells.reduce((left, n) => left - n, actual)) };
  });
  const partial = rows.some((row) => row.rest);
  // Names that do not fit over their columns are neither cut nor turned: a letter stands for each.
  const lettered = names.some((name) => widthOf(name) * names.length > HEADING_ROOM);
  const letter = (at) =>
    html("span", { class: "letter", title: names[at] }, String.fromCharCode(65 + at));
  const scope = names.length < seen.length
    ? `${names.length} of ${count(classes.length)} classes. ` : "";
  return panel("confusions", "Confusions",
    `${scope}Percent of each true class (row) by what was predicted (column).` +
      (classes.some(isBiased) ? " Of the labelled events alone, which are no even sample." : ""),
    partners(view),
    table([
      html("td", { class: "class" }),
      names.map((name, at) => heading(lettered ? letter(at) : named(name))),
      partial && heading(html("span", { title: "All classes with no column here" }, "\u2026")),
    ], rows.map((row, place) => {
      const line = classRow(view, row.name, isFiring(view, row.name), "confusions",
        row.cells.map((events, at) => heatCell(row, events, names[at])),
        partial && heatCell(row, row.rest));
      if (lettered) line.querySelector("div").prepend(letter(place));
      return line;
    }), { class: "heat" }));
}

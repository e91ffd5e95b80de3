// Lists start short, but for a few `urgent` items, and are whole on paper.

import { setter, setting } from "./address.js";
import { html } from "./dom.js";
import { count } from "./words.js";

export const FIRST_ROWS = 10;

export function shortened(view, list, items, first, urgent = () => false) {
  const most = view.printing ? Infinity : Math.max(first, Number(setting(list)) || 0);
  const shown = [...items.slice(0, most), ...items.slice(most).filter(urgent).slice(0, first)];
  const more = items.length > shown.length
    ? [setter(list, most * 5, "Show more"),
      `${count(shown.length)} of ${count(items.length)} shown`]
    : !view.printing && most > first && setter(list, null, "Show fewer");
  return [shown, more && html("p", { class: "more" }, more)];
}

// A ranking of which the class table holds every figure, so that paper needs only its top.
export function topOf(view, list, items, urgent) {
  return shortened({ ...view, printing: false }, list, items, FIRST_ROWS, urgent);
}

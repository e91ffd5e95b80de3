// The search box, which narrows every list of classes.

import { setting } from "./address.js";
import { html } from "./dom.js";
import { FIRST_ROWS } from "./lists.js";
import { plural } from "./words.js";

const folded = (text) => text.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

// The items that match: a whole name first, then by its start, and otherwise in the order given.
// Paper has them all.
export function matching(view, items) {
  const typed = setting("find") ?? "";
  const wanted = folded(typed);
  if (!wanted || view.printing) return items;
  const rank = ({ class: name }) => {
    const own = folded(name);
    const hasWords = wanted.split(" ").every((word) => own.includes(word));
    return [name === typed.trim(), own === wanted, own.startsWith(wanted), hasWords].indexOf(true);
  };
  return items.map((item) => [rank(item), item]).filter(([place]) => place >= 0)
    .sort(([one], [other]) => one - other).map(([, item]) => item);
}

export const findBox = (classes) =>
  html("div", {}, (setting("find") || 2 * classes.length > FIRST_ROWS) && html("input", {
    id: "find", type: "search", "aria-label": "Find a class", "data-focus": "find",
    placeholder: `Find among ${plural(classes.length, "class", "classes")}`,
  }));

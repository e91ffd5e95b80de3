// Which rules watch this model, which are still learning, and which are off.

import { html, note, panel } from "./dom.js";
import { moment } from "./words.js";

export function ruleList({ entry: { rules } }) {
  if (!rules) return null;
  const having = (state) => rules.filter((each) => each.state === state);
  const names = (state) => having(state).map(({ rule }) => rule).join(", ") || "none";
  const learning = ({ rule, until, note: why }) => html("p", {},
    html("strong", {}, rule), ` is learning${until ? ` until ${moment(until)} UTC` : ""}. ${why}`);
  return panel("rules", "Rules", "Silence means that this model is well only as far as these see.",
    html("p", {}, html("strong", {}, "Watching: "), names("watching")),
    having("learning").map(learning),
    note(`Off: ${names("off")}`));
}

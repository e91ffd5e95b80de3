// Which rules watch this model, which are still learning, and which are off.

import { html, panel } from "./dom.js";

export function ruleList({ entry: { rules } }) {
  const line = (state, title) => {
    const names = rules.filter((each) => each.state === state).map(({ rule }) => rule);
    return names.length > 0 && html("p", {}, html("strong", {}, `${title}: `), names.join(", "));
  };
  return panel("rules", "Rules", "Silence means that this model is well only as far as these see.",
    line("watching", "Watching"), line("learning", "Learning"), line("off", "Off"));
}

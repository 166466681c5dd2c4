import { change } from "./api.js";
import { h, redraw, remembered } from "./dom.js";
import { LINES, percent, words } from "./format.js";
import { badge, card, empty, field, lineBadge, meter, note } from "./widgets.js";

const REASONS = {
  written_template: "A template in the configuration covers the whole prompt, so no model runs.",
  learned_template: "A learned template covers the whole prompt, so no model runs.",
  named_route: "The request names a route, so its words are not read.",
  named_backend: "The request names a backend, so its words are not read.",
  fast_tier: "The classifier’s fast tier is sure of this route.",
  fast_tier_unsure:
    "The fast tier is unsure, but the second tier is off or has no time to spare, so this answer stands.",
  second_tier: "The fast tier was unsure, so the second tier decided.",
  default: "The gate has no routes to choose between, so this is where auto always goes.",
};
const DETOURS = {
  does_not_fit: "The route’s own backend cannot hold this prompt.",
  backend_out: "The route’s own backend is drained or cannot be reached.",
};

const step = (label, value, detail, tone) =>
  h("li", { class: tone }, note(label), h("strong", value), detail && note(detail));

function evidence({ nearest, words: deciding, likeness_min }, route) {
  const row = (each) =>
    h(
      ".gauge",
      h("bdi", each.route),
      note(each.likeness.toFixed(2)),
      meter(each.likeness, each.route === route ? "B" : null),
    );
  return h(
    ".grid.even",
    h(
      ".stack",
      h("h3", "Likeness to the nearest routes"),
      nearest.map(row),
      likeness_min > 0 && note(`Below ${likeness_min.toFixed(2)}, a prompt is unknown.`),
    ),
    h(
      ".stack",
      h("h3", "Words that count most for ", nearest[0]?.route),
      h(
        "p",
        deciding.map((word) => [badge(word, "B"), " "]),
      ),
    ),
  );
}

function answer(found) {
  const { tenant, agent, reason, route, line, backend, model, fallbacks, detour, template, classifier, refusal } =
    found;
  return h(
    ".body.stack",
    { id: "decision" },
    h(
      "ol.steps",
      step("Asked as", tenant, agent),
      template && step("Template", template, words(reason)),
      route && step("Route", route, [words(reason), classifier && `, ${percent(classifier.score)}`]),
      line && step("Line", [lineBadge(line), " ", LINES[line]], null, line),
      backend && step("Backend", backend, model),
      refusal && step("Refused", words(refusal.code), null, "bad"),
    ),
    h("p", [REASONS[reason], DETOURS[detour], refusal?.message].filter(Boolean).join(" ")),
    fallbacks?.length > 0 && h("p.note", `If it fails: ${fallbacks.join(", then ")}.`),
    template && h("p.quote", found.answer),
    classifier && evidence(classifier, route),
  );
}

export default {
  title: "Try a prompt",
  load: async () => ({}),
  view() {
    const state = remembered("explain", {});
    const ask = (form, delay) => {
      const question = Object.fromEntries([...new FormData(form)].filter(([, text]) => text.trim()));
      clearTimeout(state.timer);
      const timer = setTimeout(async () => {
        const result = question.prompt && (await change("POST", ["explain"], question).catch((error) => error));
        if (state.timer !== timer) return;
        state.result = result;
        redraw();
      }, delay);
      state.timer = timer;
    };
    const onsubmit = (event) => {
      event.preventDefault();
      ask(event.currentTarget, 0);
    };
    const form = h(
      "form.body.stack",
      { onsubmit, oninput: (event) => ask(event.currentTarget, 200) },
      h("textarea", {
        name: "prompt",
        rows: 4,
        "aria-label": "Prompt",
        placeholder: "What dose of ibuprofen is safe for a child?",
      }),
      h(
        ".fields",
        field("Model", "model", { placeholder: "auto" }),
        field("Tenant", "tenant", { placeholder: "The first with a key" }),
        field("Agent", "agent", { placeholder: "The first with a key" }),
        h("button.primary", "Route it"),
      ),
    );
    const { result } = state;
    const shown = result instanceof Error ? h("p.body.problem", result.message) : result && answer(result);
    return [
      card("Prompt", note("No model runs, and nothing is charged or learned"), form),
      card("Where it goes", null, h("", { "aria-live": "polite" }, shown || empty("Type a prompt"))),
    ];
  },
};

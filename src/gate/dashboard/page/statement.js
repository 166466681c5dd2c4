import { download, get } from "./api.js";
import { h, reload, remembered } from "./dom.js";
import { count, date, short, words } from "./format.js";
import { act, button, card, empty, facts, figure, lineBadge, note, table } from "./widgets.js";

const chosen = () => remembered("month", { month: "" });
const period = () => ({ from: chosen().month, to: chosen().month });
const exact = (amount) => amount;

export const loadStatement = (tenant) => get(["tenants", tenant, "statement"], period());

function monthPicker() {
  const now = new Date();
  const option = (_, back) => {
    const month = new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back));
    const name = month.toLocaleString("en", { month: "long", year: "numeric", timeZone: "UTC" });
    return h("option", { value: month.toISOString().slice(0, 7) }, name);
  };
  const onchange = (event) => {
    chosen().month = event.target.value;
    reload();
  };
  return h(
    "select",
    { "aria-label": "Period, in UTC", onchange },
    h("option", { value: "" }, "All time"),
    Array.from({ length: 24 }, option),
  );
}

const ITEM_COLUMNS = [
  { title: "Agent", cell: (row) => row.agent, sort: (row) => row.agent },
  {
    title: "Backend",
    cell: (row) => [lineBadge(row.line), " ", row.line === "A" ? "No model" : [row.backend, note(" ", row.model)]],
  },
  figure("Requests", (row) => row.requests),
  figure("Input tokens", (row) => row.input_tokens),
  figure("Cached", (row) => row.cached_input_tokens),
  figure("Output tokens", (row) => row.output_tokens),
  figure("Cost", (row) => row.cost, exact),
];

const WASTE_COLUMNS = [
  { title: "Kind", cell: (row) => h("b", words(row.kind)) },
  { title: "What to change", cell: (row) => h("p.prose", row.advice) },
  figure("Requests", (row) => row.requests),
  figure("Slot seconds", (row) => row.slot_seconds, short),
  figure("Wh, with cooling", (row) => row.energy_wh + row.cooling_wh, short),
  figure("Charge", (row) => row.charge, exact),
];

const TOP_UP_COLUMNS = [
  { title: "Reference", cell: (row) => row.id },
  { title: "Time", cell: (row) => date(row.time) },
  figure("Amount", (row) => row.amount, exact),
];

export function statementCards({ tenant, totals, items, waste, top_ups }) {
  const wasted = Object.entries(waste).flatMap(([kind, row]) => (row.requests > 0 ? [{ kind, ...row }] : []));
  const save = () => act(() => download(["usage.csv"], { tenant, ...period() }, "usage.csv"));
  return [
    card(
      "Statement",
      h(".tools", monthPicker(), button("Download CSV", save)),
      h("", table("statement", ITEM_COLUMNS, items, { nothing: empty("No use in this period") })),
      h(
        ".body.totals",
        facts(
          ["Requests", count(totals.requests)],
          ["Tokens cost", totals.cost],
          ["Waste", totals.waste],
          Number(totals.forgiven) > 0 && ["Past the credit, not charged", totals.forgiven],
          ["Spent", h("b", { id: "spent" }, totals.spent)],
        ),
      ),
    ),
    card(
      "Waste",
      note("Slot time that this tenant’s clients threw away"),
      table("waste", WASTE_COLUMNS, wasted, { nothing: empty("No waste in this period") }),
    ),
    top_ups.length > 0 && card("Top-ups", null, table("top-ups", TOP_UP_COLUMNS, top_ups.toReversed(), { size: 10 })),
  ];
}

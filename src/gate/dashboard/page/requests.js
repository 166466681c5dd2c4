import { get } from "./api.js";
import { h, redraw, remembered } from "./dom.js";
import { clock, count, money, NONE, percent, seconds, words } from "./format.js";
import { badge, button, card, empty, figure, lineBadge, note, search, table, tenantLink } from "./widgets.js";

function outcome({ status, error }) {
  if (!error) return badge(status, "good");
  return badge(`${status} ${words(error)}`, status >= 400 && status < 500 ? "warn" : "bad");
}

const why = ({ reason, score, detour }) => [
  reason ? words(reason) : NONE,
  score > 0 && note(` ${percent(score)}`),
  detour && [" ", badge(words(detour), "warn")],
];

export function requestTable(requests, { brief } = {}) {
  const columns = [
    { title: "Time", cell: (row) => h("time", { title: `Request ${row.request_id}` }, clock(row.time)) },
    {
      title: "Tenant",
      cell: (row) => (row.tenant ? [tenantLink(row.tenant), !brief && note(" / ", row.agent)] : NONE),
    },
    {
      title: "Line",
      cell: (row) => [lineBadge(row.line), " ", row.route, !brief && row.backend && note(" → ", row.backend)],
    },
    { title: "Why", cell: why },
    { title: "Result", cell: outcome },
    !brief && {
      title: "Tokens in, out",
      number: true,
      cell: (row) => ("input_tokens" in row ? `${count(row.input_tokens)}, ${count(row.output_tokens)}` : NONE),
    },
    !brief && { ...figure("Cost", (row) => row.cost, money), sort: null },
    { ...figure("Took", (row) => row.duration_ms / 1000, seconds), sort: null },
  ];
  return table("requests", columns.filter(Boolean), requests, { size: 50, nothing: empty("No requests") });
}

export default {
  title: "Requests",
  period: 1000,
  load: () => get(["requests"]),
  view({ requests }) {
    const state = remembered("pause", { held: null });
    const [box, fits] = search("find-request", "Tenant, route, status or request id");
    const toggle = () => {
      state.held = state.held ? null : requests;
      redraw();
    };
    const shown = (state.held ?? requests).filter((row) =>
      fits(
        row.tenant,
        row.agent,
        row.route,
        row.backend,
        row.status,
        row.error,
        row.reason,
        row.request_id,
        row.trace_id,
      ),
    );
    return card(
      "The latest 200",
      h(".tools", box, button(state.held ? "Resume" : "Pause", toggle)),
      requestTable(shown),
    );
  },
};

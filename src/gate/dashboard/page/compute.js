// Backends, nodes and flows.

import { change, get } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, NONE, plural, seconds, short, sum, words } from "./format.js";
import {
  act,
  badge,
  button,
  card,
  dialog,
  empty,
  facts,
  figure,
  lineBadge,
  meter,
  note,
  table,
  tenantLink,
} from "./widgets.js";

export async function loadCompute(range) {
  const [overview, backends, nodes, flows] = await Promise.all([
    get(["overview"], { range }),
    get(["backends"]),
    get(["nodes"]),
    get(["flows"]),
  ]);
  const known = new Map(overview.backends.map((backend) => [backend.name, backend]));
  return {
    overview,
    flows,
    nodes: nodes.data,
    backends: backends.data.map((each) => ({ ...known.get(each.name), ...each })),
  };
}

function health({ drained, replicas }) {
  const up = replicas.filter(({ ejected }) => !ejected).length;
  if (drained) return badge("Drained", "warn");
  if (up === 0) return badge("Down", "bad");
  return up < replicas.length ? badge(`${up} of ${replicas.length} up`, "warn") : badge("Up", "good");
}

/** Null if there is no limit. */
const slotsOf = ({ replicas }) =>
  replicas.some(({ slots }) => slots === null) ? null : sum(replicas, ({ slots }) => slots);
const busy = (running, slots) =>
  slots === null ? `${count(running)} running` : `${count(running)} of ${plural(slots, "slot")}`;
const fill = (name, used, size, tone) =>
  h(".gauge", h("span", name), note(`${bytes(used)} of ${bytes(size)}`), meter(used / size, tone));

export function computeSummary({ overview, backends, nodes, flows }) {
  const row = (backend) =>
    h(
      ".gauge",
      h("span", lineBadge(backend.line), h("bdi", backend.name), health(backend)),
      note(busy(backend.running, slotsOf(backend)), backend.waiting > 0 && ` · ${short(backend.waiting)} waiting`),
      meter(backend.running / (slotsOf(backend) ?? Infinity), backend.line),
    );
  const busiest =
    backends.length > 4 ? backends.toSorted((a, b) => b.running + b.waiting - a.running - a.waiting) : backends;
  return card(
    "Compute",
    h("a", { href: "#/compute" }, backends.length > 4 ? `All ${backends.length}` : "Details"),
    h(
      ".body.stack",
      busiest.slice(0, 4).map(row),
      fill("Spool", overview.spool.bytes, overview.spool.size, "B"),
      fill("Exact cache", overview.cache.bytes, overview.cache.size, "A"),
      facts(
        ["Queued", count(sum(backends, (backend) => backend.waiting + backend.waiting_in_background))],
        [
          "Nodes up",
          nodes.length > 0 ? `${nodes.filter(({ connected }) => connected).length} of ${nodes.length}` : NONE,
        ],
        ["Live flows", count(flows.open)],
      ),
    ),
  );
}

function drainButton({ name, drained }) {
  const send = (action) => change("POST", ["backends", name, action]);
  if (drained) return button("Resume", () => act(() => send("resume")), null, `Resume ${name}`);
  const body = h("p", "It finishes what it has. New requests go to its fallbacks, or get 503.");
  const ask = () =>
    dialog({ title: `Drain ${name}?`, body, action: "Drain", danger: true, submit: () => send("drain") });
  return button("Drain", ask, null, `Drain ${name}`);
}

const replicaRow = ({ name, running, slots, ejected }) =>
  h(
    "",
    { class: ejected ? "bad" : "good" },
    h("i.dot"),
    h("code", name),
    note(" ", ejected ? "ejected" : busy(running, slots)),
  );

const BACKEND_COLUMNS = [
  { title: "Backend", cell: (row) => [lineBadge(row.line), " ", h("b", row.name)], sort: (row) => row.name },
  { title: "Model", cell: (row) => row.model },
  { title: "State", cell: health },
  { title: "Replicas", cell: (row) => row.replicas.map(replicaRow) },
  figure("Running", (row) => row.running),
  figure("Waiting", (row) => row.waiting),
  figure("Batch lines", (row) => row.waiting_in_background),
  { title: "", cell: drainButton },
];

const ENGINE_COLUMNS = [
  { title: "Engine", cell: (row) => [lineBadge(row.line), " ", h("b", row.name), note(" ", row.kind)] },
  {
    title: "State",
    cell: (row) => [
      badge(words(row.state), row.state === "ready" ? "good" : "warn"),
      row.last_error && h("p.note", row.last_error),
    ],
  },
  { title: "Partition", cell: (row) => row.partition || NONE },
  { title: "Adapters", cell: (row) => row.adapters.map(({ name, loaded }) => [badge(name, loaded && "good"), " "]) },
  { title: "Running", number: true, cell: (row) => busy(row.running, row.slots) },
  figure("Waiting", (row) => row.waiting),
  figure("Reserved tokens", (row) => row.kv_tokens_reserved),
  figure("Watts", (row) => row.watts),
  figure("Restarts", (row) => row.restarts),
];

function nodeCard({ name, address, connected, seen_seconds_ago, watts, pool, engines }) {
  const state = connected ? badge("Connected", "good") : badge(`Last seen ${seconds(seen_seconds_ago)} ago`, "bad");
  return card(
    ["Node ", h("bdi", name), " ", state, " ", pool.breaker_open && badge("Memory is full", "warn")],
    note(address, watts !== null && ` · ${count(watts)} W`),
    h(
      ".body",
      fill(
        ["Pool reserved", note(`${bytes(pool.used)} in use · ${count(pool.waiting)} waiting`)],
        pool.reserved,
        pool.ceiling,
        "B",
      ),
    ),
    table(`engines of ${name}`, ENGINE_COLUMNS, engines, { nothing: empty("No engines") }),
  );
}

const FLOW_COLUMNS = [
  { title: "Flow", cell: (row) => h("code", row.id) },
  { title: "Tenant", cell: (row) => [tenantLink(row.tenant), note(" / ", row.agent)], sort: (row) => row.tenant },
  { title: "Goes to", cell: (row) => [row.route && [row.route, " → "], row.backend, note(" on ", row.node)] },
  { title: "Modality", cell: (row) => row.modality || NONE },
  { title: "State", cell: (row) => badge(words(row.state), row.state === "live" && "good") },
  figure("Size", (row) => row.bytes, bytes),
  figure("Age", (row) => row.age_ms / 1000, seconds),
];

export default {
  title: "Compute",
  period: 2000,
  load: () => loadCompute("5m"),
  view: ({ overview, backends, nodes, flows }) => [
    card(
      "Backends",
      note(`Linegate ${overview.version}, up ${seconds(overview.uptime_seconds)}`),
      table("backends", BACKEND_COLUMNS, backends),
    ),
    h(
      ".stack",
      nodes.length > 0
        ? nodes.map(nodeCard)
        : card("Nodes", null, empty("No node has registered", "Start one with ", h("code", "linegate node"), ".")),
    ),
    card(
      "Live flows",
      note(
        `${count(flows.admitted)} admitted · ${count(flows.declined)} declined · ${bytes(flows.payload_bytes)} past the gate`,
      ),
      table("flows", FLOW_COLUMNS, flows.flows, {
        nothing: empty("No flow is under way", "A flow is a transfer that goes straight to a node."),
      }),
    ),
  ],
};

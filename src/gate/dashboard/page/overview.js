import { get } from "./api.js";
import { chart, legend, sparkline } from "./charts.js";
import { computeSummary, loadCompute } from "./compute.js";
import { h, reload } from "./dom.js";
import { count, energy, LINES, money, percent, plural, seconds, short, sum, words } from "./format.js";
import { requestTable } from "./requests.js";
import { traffic } from "./traffic.js";
import { badge, card, choice, empty, meter, note, tile } from "./widgets.js";

const POINTS_MAX = 50;
let range = "5m";

const answered = ({ requests }) => requests.A + requests.B + requests.C;
const all = ({ requests }) => sum(Object.values(requests));
const lineAShare = (point) => point.requests.A / answered(point);
const perKwh = (point) => answered(point) / (point.joules / 3.6e6);
const rate = (of) => (point) => of(point) / point.seconds;
const perHour = (name) => rate((point) => point[name] * 3600);

/** Joins neighbours, so that light traffic makes a line and not a comb. A group's bounds stay put as time passes. */
function coarsen(points, step) {
  const length = Math.ceil(points.length / POINTS_MAX) * step * 1000;
  const groups = [...Map.groupBy(points, ({ time }) => Math.floor(time / length)).values()].map((own) => {
    const total = (of) => sum(own, of);
    const most = (name) => Math.max(...own.map((point) => point[name]));
    return {
      ...Object.fromEntries(
        ["seconds", "cost", "saved", "joules"].map((name) => [name, total((point) => point[name])]),
      ),
      requests: Object.fromEntries(
        Object.keys(own[0].requests).map((name) => [name, total((point) => point.requests[name])]),
      ),
      time: own.at(-1).time,
      running: most("running"),
      waiting: most("waiting"),
    };
  });
  // The newest is left out while it is too short to give a fair rate.
  return groups.filter((group) => groups.length < 3 || group.seconds * 2000 > length);
}

function tiles(totals, points) {
  const spark = (tone, of) => sparkline(tone, points.map(of));
  const failed = (point) => point.requests.failed / all(point);
  return h(
    ".tiles",
    tile("Requests a second", short(rate(all)(totals)), `${short(all(totals))} in all`, spark("B", rate(all))),
    tile(
      "Answered on Line A",
      percent(lineAShare(totals)),
      `${short(totals.requests.A)} with no model`,
      spark("A", lineAShare),
    ),
    tile("Spend", money(totals.cost), `${short(totals.tokens)} tokens`, spark("C", perHour("cost"))),
    tile("Saved by Line A", money(totals.saved), "at the models’ prices", spark("A", perHour("saved"))),
    tile("Requests a kWh", short(perKwh(totals)), `about ${energy(totals.joules)} used`, spark("B", perKwh)),
    tile(
      "Failed",
      percent(failed(totals)),
      `${short(totals.requests.refused)} refused`,
      spark(totals.requests.failed > 0 ? "bad" : null, failed),
    ),
  );
}

function charts({ points }, coarse) {
  const lines = (of) => Object.keys(LINES).map((line) => ({ name: `Line ${line}`, tone: line, of: of(line) }));
  const requests = [
    ...lines((line) => rate((point) => point.requests[line])),
    { name: "Errors", tone: "bad", of: rate((point) => all(point) - answered(point)) },
  ];
  const latency = lines((line) => (point) => point.latency[line]?.p50);
  const spend = [
    { name: "Spent", tone: "C", of: perHour("cost") },
    { name: "Saved", tone: "A", of: perHour("saved") },
  ];
  const load = [
    { name: "Running", tone: "B", of: (point) => point.running },
    { name: "Waiting", tone: "bad", of: (point) => point.waiting },
  ];
  const plot = (title, shown, series, write, kind) =>
    card(title, legend(series), chart(title, shown, series, write, kind));
  return h(
    ".grid.even",
    plot("Requests a second", coarse, requests, short),
    plot("Median latency", points, latency, seconds, "log"),
    plot("Spend an hour", coarse, spend, money, "lines"),
    plot("At backends", coarse, load, short),
  );
}

function troubles({ paths }) {
  const kinds = [
    ...Map.groupBy(
      paths.filter(({ error }) => error),
      ({ error }) => error,
    ),
  ]
    .map(([error, own]) => ({ error, outcome: own[0].outcome, requests: sum(own, (path) => path.requests) }))
    .sort((a, b) => b.requests - a.requests);
  const row = ({ error, outcome, requests }) =>
    h(
      ".gauge",
      h("span", words(error)),
      note(count(requests)),
      meter(requests / kinds[0].requests, outcome === "failed" ? "bad" : "C"),
    );
  return card(
    "Not answered",
    null,
    kinds.length > 0 ? h(".body.stack", kinds.map(row)) : empty("No errors in this period"),
  );
}

export default {
  title: "Overview",
  period: 2000,
  async load() {
    const [compute, { requests }] = await Promise.all([loadCompute(range), get(["requests"])]);
    return { ...compute, requests };
  },
  tools: (data) => [
    data.overview.store_cut_off && badge("Cut off from the database", "bad"),
    data.overview.lockouts > 0 &&
      h("a.badge.bad", { href: "#/lockouts" }, `${plural(data.overview.lockouts, "agent")} locked out`),
    choice("Period", { "5m": "5 min", "1h": "1 hour", "24h": "24 hours" }, range, (chosen) => {
      range = chosen;
      reload();
    }),
  ],
  view(data) {
    const { overview } = data;
    const coarse = coarsen(overview.points, overview.step_seconds);
    const aside =
      all(overview.totals) > 0
        ? note(`${count(overview.in_flight)} in flight`)
        : note("None in this period. To see some, run ", h("code", "linegate demo-traffic"));
    return [
      tiles(overview.totals, coarse),
      h(".grid.wide", card("Traffic", aside, h(".body", traffic(overview))), computeSummary(data)),
      charts(overview, coarse),
      h(
        ".grid.wide",
        card(
          "Latest requests",
          h("a", { href: "#/requests" }, "See more"),
          requestTable(data.requests.slice(0, 6), { brief: true }),
        ),
        troubles(overview),
      ),
    ];
  },
};

import { change, get } from "./api.js";
import { h } from "./dom.js";
import { date } from "./format.js";
import { badge, button, card, dialog, empty, field, note, search, table, tenantLink, toast } from "./widgets.js";

const lift = ({ tenant, agent }) =>
  dialog({
    title: `Lift the lockout of ${agent}, of ${tenant}?`,
    body: field("Reason", "reason", {}, "It is kept with the evidence."),
    action: "Lift the lockout",
    submit: (body) =>
      change("POST", ["tenants", tenant, "agents", agent, "lift"], body).then(() => toast("The lockout is lifted.")),
  });

const evidence = ({ member, declared, found, request_id, pack }) => [
  h("p", "Its stamp gave ", h("b", member), " as ", h("code", declared), ", and the gate found ", h("code", found)),
  note("Request ", request_id, pack && `, pack ${pack}`),
];

function result({ until, lifted, lift_reason }) {
  if (lifted) return [badge(`Lifted ${date(lifted)}`, "good"), h("p.note.prose", lift_reason)];
  if (!until) return badge("Observed");
  return new Date(until) > new Date() ? badge("Locked out", "bad") : badge(`Ended ${date(until)}`);
}

const COLUMNS = [
  { title: "Agent", cell: (row) => [tenantLink(row.tenant), " / ", h("b", row.agent)], sort: (row) => row.tenant },
  { title: "Evidence", cell: evidence },
  { title: "Time", cell: (row) => date(row.time), sort: (row) => row.time },
];
const IN_FORCE = [
  ...COLUMNS,
  { title: "Until", cell: (row) => date(row.until) },
  { title: "", cell: (row) => button("Lift", () => lift(row), null, `Lift the lockout of ${row.agent}`) },
];

export default {
  title: "Lockouts",
  period: 5000,
  load: () => Promise.all([get(["lockouts"]), get(["violations"])]),
  view([{ lockouts }, { violations }]) {
    const [box, fits] = search("find-agent", "Tenant, agent or request id");
    const wanted = (row) => fits(row.tenant, row.agent, row.request_id);
    const nobody = empty(
      "Nobody is locked out",
      "An agent is locked out for 168 hours when its stamp is provably false.",
    );
    return [
      card(
        "In force",
        box,
        table("lockouts", IN_FORCE, lockouts.filter(wanted), {
          nothing: lockouts.length > 0 ? empty("None fits") : nobody,
        }),
      ),
      card(
        "Violations",
        note("The latest 1,000"),
        table("violations", [...COLUMNS, { title: "Result", cell: result }], violations.filter(wanted), {
          nothing: empty("No violations"),
        }),
      ),
    ];
  },
};

// The data that the page was written with, and what follows from it.

const facts = JSON.parse(part("facts").textContent);
const byTable = new Map(facts.models.map((model) => [model.table, model]));
const built = facts.models.filter((model) => model.kind !== "source");

// From the most urgent. Each has a sign as well as a colour.
const RESULTS = {
  failed: ["✕", "Failed"],
  warned: ["!", "Rule alert"],
  skipped: ["»", "Skipped"],
  updated: ["✓", "Updated"],
  idle: ["–", "Nothing new"],
  none: ["·", "No run"],
};

for (const model of facts.models) {
  const alerted = new Set(Object.values(model.checks).flatMap(({ latest }) => latest.filter((c) => c[3]).map((c) => c[0])));
  for (const update of model.updates) {
    const completed = alerted.has(update.time) ? "warned" : "updated";
    update.result = { FAILED: "failed", SKIPPED: "skipped", IDLE: "idle" }[update.status] ?? completed;
    update.said = update.reason ?? update.message?.replace(/^Failed: /, "") ?? "";
  }
  // A replay says nothing of whether new input can be loaded.
  model.last = model.updates.find((update) => update.technique !== "replay");
  model.result = model.last?.result ?? "none";
  // A rule that was removed keeps its history, but raises no alert.
  const declared = new Map(model.rules.map((rule) => [rule.name, rule]));
  model.rules = [...new Set([...declared.keys(), ...Object.keys(model.checks)])].sort().map((name) => {
    const checks = Object.hasOwn(model.checks, name) ? model.checks[name] : { latest: [], days: [] };
    const [time, passed, failed, alert] = checks.latest[0] ?? [];
    const rule = declared.get(name) ?? { name, action: "removed", demand: "" };
    return { ...rule, ...checks, time, passed, failed, alerts: Boolean(alert) && declared.has(name) };
  });
  model.parents = model.inputs.map((name) => byTable.get(name)).filter((parent) => parent && parent !== model);
  model.children = [];
}
for (const model of facts.models) for (const parent of model.parents) parent.children.push(model);

const urgency = (model) => Object.keys(RESULTS).indexOf(model.result);
const waiting = (model) => model.quarantine?.waiting ?? 0;
const isBehind = (model) => Boolean(model.status?.is_behind);
const backlog = (model) => model.status?.waiting?.map((each) => counted(each.count, each.unit)).join(", ");
const ago = (time) => `${duration(Math.max(facts.written - time, 0) / 1000)} earlier`;
const address = (model) => `#${encodeURIComponent(model.table)}`;
const link = (model) => html("a", { href: address(model), click: () => part("detail").scrollIntoView() }, model.name);
const status = (result) => html("span", { class: `status ${result}` }, RESULTS[result].join(" "));

function reached(start, neighbours) {
  const found = new Set([start]);
  for (const model of found) for (const next of neighbours(model)) found.add(next);
  return found;
}

const lineageOf = (model) => new Set([...reached(model, (m) => m.parents), ...reached(model, (m) => m.children)]);

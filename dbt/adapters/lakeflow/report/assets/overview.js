// The headline figures, what needs attention, the list of models, and the selection.

const failing = built.filter((model) => model.result === "failed");
const alerts = built.flatMap((model) => model.rules.filter((rule) => rule.alerts).map((rule) => ({ model, rule })));
const alertsOf = (model) => model.rules.filter((rule) => rule.alerts).length;
const byUrgency = [...built].sort((a, b) =>
  (b.result === "failed") - (a.result === "failed") || isBehind(b) - isBehind(a) || alertsOf(b) - alertsOf(a) || waiting(b) - waiting(a)
  || urgency(a) - urgency(b) || a.name.localeCompare(b.name));

function showTiles() {
  const tile = (id, title, value, note, result) =>
    html("div", { id, class: `tile ${result ?? ""}` }, html("span", { class: "quiet" }, title), html("b", {}, value), html("span", { class: "quiet" }, note));
  const held = built.reduce((sum, model) => sum + waiting(model), 0);
  const rules = built.flatMap((model) => model.rules).filter((rule) => rule.action !== "removed");
  const latest = Math.max(0, ...built.map((model) => model.updates[0]?.time ?? 0));
  const [behind, limited] = [built.filter(isBehind), built.filter((model) => model.status?.max_lag_seconds)];
  fill("tiles",
    tile("failing", "Failing models", count(failing.length), `of ${count(built.length)}`, failing.length ? "failed" : "updated"),
    tile("behind", "Models behind", count(behind.length), `of ${count(limited.length)} with a max_lag`, behind.length ? "failed" : "updated"),
    tile("alerting", "Rules alerting", count(alerts.length), `of ${count(rules.length)}, at their last check`, alerts.length ? "warned" : "updated"),
    tile("waiting", "Rows in quarantine", count(held), `in ${counted(built.filter(waiting).length, "model")}`, held ? "warned" : "updated"),
    tile("latest", "Last run", latest ? moment(latest).slice(5, 16) : "None", latest ? `${ago(latest)} than this report` : "in the event log"));
}

function showAttention() {
  const items = byUrgency.flatMap((model) => {
    const broken = model.rules.filter((rule) => rule.alerts).map((rule) => `${rule.name}: ${count(rule.failed)} of ${count(rule.passed + rule.failed)}`);
    const quality = [broken.join("; "), waiting(model) && `${counted(waiting(model), "row")} in quarantine`].filter(Boolean).join(". ");
    const lag = isBehind(model) ? [[model, "failed", model.status.summary, "◷ Behind"]] : [];
    if (model.result === "failed") return [[model, "failed", shortened(model.last.said.split("\n")[0], 240), "✕ Failed"], ...lag];
    return quality ? [...lag, [model, "warned", quality, "! Quality"]] : lag;
  });
  part("attention").hidden = !items.length;
  fill("attention", html("h2", {}, "Needs attention"), table([
    ["Model", ([model]) => link(model)],
    ["Kind", ([, result, , kind]) => html("span", { class: `status ${result}` }, kind)],
    ["What", ([, , what]) => what, "text"],
  ], items));
}

function showModels() {
  const sought = part("search").value.trim().toLowerCase();
  const strip = (model) => html("span", { class: "strip" },
    model.updates.slice(0, 20).reverse().map((update) => html("i", { class: update.result, title: moment(update.time) })));
  fill("models", table([
    ["Model", link],
    ["Materialized", (model) => model.kind],
    ["Last result", (model) => status(model.result)],
    ["At", ({ last }) => last && moment(last.time).slice(0, 16)],
    ["Latest updates", strip],
    ["Rows", ({ last }) => last && rowsOf(last), "number"],
    ["Took", ({ last }) => duration(last?.seconds), "number"],
    ["Waiting", backlog, "number"],
    ["Behind by", ({ status }) => (status?.behind_since ? duration(status.lag_seconds) : null), "number"],
    ["In quarantine", (model) => count(model.quarantine?.waiting), "number"],
  ], byUrgency.filter((model) => model.name.toLowerCase().includes(sought))));
}

function showSelected() {
  const selected = facts.models.find((model) => address(model) === location.hash) ?? byUrgency[0];
  drawGraph(selected);
  showDetail(selected);
}

fill("written", `Written ${moment(facts.written).slice(0, 16)}, from the last ${counted(facts.days, "day")}. Times are UTC.`);
fill("legend", Object.keys(RESULTS).map(status));
part("lineage").addEventListener("change", showSelected);
part("search").addEventListener("input", showModels);
addEventListener("hashchange", showSelected);
showTiles();
showAttention();
showModels();
showSelected();

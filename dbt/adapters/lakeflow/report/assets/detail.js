// The selected model.

let byDay = false;

function showDetail(model) {
  const { last } = model;
  const [history, quality] = [html("div", { class: "chart" }), html("div", { class: "chart" })];
  const hasChecks = model.rules.some((rule) => rule.latest.length);
  const choice = (title, value) =>
    html("button", { "aria-pressed": byDay === value, click: () => { byDay = value; showDetail(model); } }, title);

  part("detail").querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  fill("detail",
    html("div", { class: "heading" },
      html("h2", {}, model.name, " ", html("span", { class: "tag" }, model.kind), " ", last && status(model.result)),
      last && html("div", {}, choice("Latest updates", false), choice("By day", true))),
    html("p", { class: "quiet" }, html("code", {}, model.table), model.description && ` · ${model.description}`),
    model.result === "failed" && html("p", { class: "problem" }, last.said),
    model.status && statusOf(model.status),
    !last && model.kind !== "source" && html("p", {}, `It has not run in the last ${counted(facts.days, "day")}.`),
    html("div", { class: "columns" },
      last && html("div", { id: "history" }, html("h3", {}, "Refresh history"), history, updatesTable(model)),
      model.rules.length > 0 && html("div", { id: "rules" }, html("h3", {}, "Pass rate of each rule"), hasChecks && quality, rulesTable(model))),
    model.quarantine && quarantineOf(model));
  if (last) (byDay ? plotDays : plotUpdates)(history, model);
  if (hasChecks) plotRules(quality, model, byDay);
}

function statusOf({ summary, is_behind: late, last_success: success, watermark, error }) {
  return html("p", { id: "status", class: late || error ? "problem" : "" },
    error ? `It could not be looked into: ${error}` : summary,
    success && ` Its last success was at ${moment(success).slice(0, 16)}.`,
    watermark !== null && ` Its watermark is ${moment(watermark)}.`);
}

function rowsOf(update) {
  if (update.written === undefined || update.result === "idle") return null;
  return `+${count(update.written)}${update.deleted ? ` −${count(update.deleted)}` : ""}`;
}

function updatesTable(model) {
  const notes = (update) => [
    shortened(update.said, 160),
    update.dropped && `${count(update.dropped)} dropped`,
    update.quarantined && `${count(update.quarantined)} quarantined`,
    update.backlog && `${counted(update.backlog, "file")} to go`,
  ].filter(Boolean).join(", ");
  return table([
    ["Time", (update) => moment(update.time).slice(0, 16)],
    ["Result", (update) => status(update.result)],
    ["Technique", (update) => (update.result === "idle" ? null : update.technique)],
    ["Reason", notes, "text"],
    ["Rows", rowsOf, "number"],
    ["Took", (update) => duration(update.seconds), "number"],
  ], model.updates);
}

function rulesTable(model) {
  const held = new Map(Object.entries(model.quarantine?.by_rule ?? {}));
  const rate = (rule) => rule.time && html("span", { class: `status ${rule.alerts ? "warned" : "updated"}` }, `${passRate(rule.passed, rule.failed)}%`);
  return table([
    ["Rule", (rule) => [html("b", {}, rule.name), html("br"), html("code", { class: "quiet" }, rule.demand)], "text"],
    ["Action", (rule) => rule.action],
    ["Last check", rate, "number"],
    ["Failed", (rule) => rule.time && `${count(rule.failed)} of ${count(rule.passed + rule.failed)}`, "number"],
    ["Waiting", (rule) => count(held.get(rule.name)), "number"],
  ], [...model.rules].sort((a, b) => b.alerts - a.alerts));
}

function quarantineOf(model) {
  const { table: name, error, waiting, oldest, rows, columns, more_columns: more } = model.quarantine;
  const heading = html("h3", {}, `Quarantine: ${error ? "unreadable" : waiting ? counted(waiting, "row") : "empty"}`);
  if (!waiting) return html("div", { id: "quarantine" }, heading, error && html("p", { class: "problem" }, error));
  const wayBack = ["streaming_table", "copy_into", "apply_changes"].includes(model.kind)
    ? ["Repair them in ", html("code", {}, name), ", then run ", html("code", {}, `dbt-lakeflow replay --select ${model.name}`), "."]
    : ["They are in ", html("code", {}, name), ", and leave it once their source or the rule is corrected."];
  const value = (text) => text ?? html("span", { class: "quiet" }, "NULL");
  return html("div", { id: "quarantine" }, heading,
    html("p", { class: "quiet" }, oldest && `The oldest came at ${moment(oldest).slice(0, 16)}. `, wayBack,
      rows?.length < waiting && ` These are the latest ${rows.length}.`, more > 0 && ` ${counted(more, "more column")} not shown.`),
    rows && table([
      ["Quarantined", (row) => row[0] && moment(row[0]).slice(0, 16)],
      ["Broke", (row) => html("b", {}, row[1])],
      ...columns.map((column, index) => [column, (row) => value(row[index + 2])]),
    ], rows));
}

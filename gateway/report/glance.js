
// SPDX-License-Identifier: BSD-3-Clause
// The top of the report, which no filter changes: the outcome, what is missing or went wrong, and
// the alarms. Each function takes one run, or nothing for the whole log.

const HOSTS_NAMED = 3, NOTICES_SHOWN = 5;
const stop = (sentence) => sentence && `${sentence}.`;
const runsWith = (outcome) => summary.runs.filter((run) => run.outcome === outcome).length;

function showHeader(run) {
  const { first, last, events } = run ?? summary;
  const title = run ? nameOf(run) : plural(summary.runs.length, "run");
  const facts = [
    ...Object.entries(run?.labels ?? {}),
    ["Gateway", gatewayOf(run)],
    ["Began", first && `${first.slice(0, 10)} ${clockText(timeOf(first))} UTC`],
    ["Lasted", first && durationText(timeOf(last) - timeOf(first))],
    ["Events", amount(events)],
    ["Policy", run?.policy.slice(0, 12)],
  ];
  document.title = `${visible(title)} - Sallyport report`;
  fill(byId("title"), title);
  fill(byId("facts"), ...facts.filter(([, value]) => value)
    .map(([name, value]) => make("div", make("dt", name), make("dd", value))));
}

function headlineOf(run, outcome) {
  const alarms = plural(run.alarms.length, "alarm");
  return {
    halted: run.alarms.length ? `Halted, with ${alarms}` : "Halted",
    alarm: `${alarms} raised`,
    denied: "Went beyond the policy",
    incomplete: "The log is incomplete",
    clean: sum(Object.values(run.verdicts), Number) ? "Stayed within the policy" : "No traffic",
  }[outcome];
}

function batchHeadline() {
  const all = plural(summary.runs.length, "run"), incomplete = runsWith("incomplete");
  const strayed = runsWith("halted") + runsWith("alarm") + runsWith("denied");
  if (strayed) return `${amount(strayed)} of ${all} ${strayed === 1 ? "needs" : "need"} a look`;
  if (incomplete) return `${amount(incomplete)} of ${all} ${incomplete === 1 ? "has" : "have"} ` +
    "lines missing";
  if (!summary.complete) return "The log is incomplete";
  if (summary.runs.length) return `All ${all} stayed within the policy`;
  return summary.events ? "No runs" : "No events";
}

function batchGist() {
  const reached = summary.runs.filter((run) => run.hosts_reached).length;
  if (!summary.runs.some((run) => run.reach)) return "";
  return reached ? `Allowed traffic from ${plural(reached, "run")} reached real hosts.` :
    "The log shows nothing reaching a real host.";
}

function showTiles(tiles, caption) {
  fill(byId("tiles"), ...tiles.map(([tone, count, name]) =>
    make(`div.${count ? tone : "other"}`, make("b", amount(count)), name)), make("small", caption));
}

function showGlance(run, ofRuns) {
  // The page of a lone run also answers for lines that belong to no run.
  const { outcome } = summary.runs.length > 1 && run ? run : summary;
  const { verdicts } = run ?? summary;
  const explained = run && !["incomplete", "clean"].includes(run.outcome);
  byId("verdict").className = outcome;
  fill(byId("headline"), run ? headlineOf(run, outcome) : batchHeadline());
  fill(byId("why"), explained && stop(run.why), run?.halt?.released && " It was released later.");
  fill(byId("reach"), run ? run.reach : batchGist());
  if (ofRuns) {
    showTiles(OUTCOMES.map((name) => [name, runsWith(name), name]), "Runs, by outcome.");
    return;
  }
  showTiles([
    ["allow", verdicts.allow, "allowed"], ["decoy", verdicts.decoy, "decoyed"],
    ["refuse", verdicts.reject + verdicts.drop, "refused"],
  ], "Verdicts. Each look-up, connection, handshake and request gets one.");
}

function noticesOf(rows, run, textOf) {
  const texts = [...groupBy(rowsOf(rows, run), textOf)].map(([text, same]) => {
    const runs = new Set(same.map((row) => row.run)).size;
    const whose = runs > 1 ? plural(runs, "run") : nameOf(runOf(same[0]));
    return run ? stop(text) : `${text} (in ${whose}).`;
  });
  const more = texts.length - NOTICES_SHOWN;
  return [...texts.slice(0, NOTICES_SHOWN), more > 0 && `And ${amount(more)} more.`];
}

function showNotices(run) {
  const unlisted = sum(Object.values(summary.unlisted), Number) - summary.unlisted.sandboxes;
  const incomplete = summary.runs.filter((each) => !each.complete).length;
  const at = (row) => row.host ? `${row.host}: ` : "";
  const notices = [
    ["incomplete", "Lines are missing", [
      ...(run && summary.runs.length > 1 ? [] : summary.missing.map(stop)),
      ...(run ? run.missing.map(stop) : []),
      !run && incomplete && `${plural(incomplete, "run")} may have done more than the log shows.`]],
    ["fault", "Faults that were not the sandbox's doing, and may have spoilt the result",
      noticesOf(summary.faults, run, (row) =>
        `${at(row)}${row.reason}: ${row.meaning}${row.detail && `: ${row.detail}`}`)],
    ["other", "Notes", [
      ...noticesOf(summary.notes, run, (row) => `${at(row)}${row.what}`),
      run?.sandbox_id && !run.ended &&
        "The log has no detach line for this run: it is still going, or the log was cut short.",
      summary.log_losses && !summary.missing.length &&
        "The gateway has discarded or lost part of its log, so runs may be absent.",
      summary.undecided &&
        `The capture does not show the verdict of ${plural(summary.undecided, "event")}.`,
      data.omitted && `The totals include ${plural(data.omitted, "event")} that this page has no ` +
        "room for, and that its timeline and filters leave out. " +
        "Narrow it with --sandbox or --since.",
      unlisted && `The lists are full, and leave out ${plural(unlisted, "event")}.`]],
  ];
  fill(byId("notices"), ...notices.map(([tone, title, lines]) => lines.some(Boolean) &&
    make(`div.${tone}`, make("b", title), ...lines.map((line) => line && make("p", line)))));
}

// A row names only its first few hosts, so across runs their number may be known only as a least.
function hostsText(rows) {
  const hosts = [...new Set(rows.flatMap((row) => row.hosts))];
  const count = Math.max(hosts.length, ...rows.map((row) => row.host_count));
  const exact = rows.length === 1 || rows.every((row) => row.host_count === row.hosts.length);
  return [hosts.slice(0, HOSTS_NAMED).join(", "), count > HOSTS_NAMED && make("span.soft",
    ` and ${exact ? "" : "at least "}${plural(count - HOSTS_NAMED, "more host")}`)];
}

function alarmCard([kind, rows], run) {
  const [first] = rows, count = sum(rows, (row) => row.events || row.alerts);
  const { delivery } = rows.find((row) => row.reached) ?? first;
  return button(() => focusOn("alarm", kind),
    make("span.spread", make("b", kind), make("span.soft",
      count > 1 && `${amount(count)} times, from `, clockText(timeOf(first.first)))),
    make("span.mono", ...hostsText(rows)),
    make("span.soft", first.events ? first.meaning : first.what),
    !run && make("span", rows.length > 1 ? plural(rows.length, "run") : nameOf(runOf(first))),
    delivery && make("span.delivery", delivery));
}

function showAlarms(run) {
  fill(byId("alarms"), ...[...groupBy(rowsOf(summary.alarms, run), (row) => row.kind)]
    .map((group) => alarmCard(group, run)));
}


// SPDX-License-Identifier: BSD-3-Clause
// The report's data (page.c), and which of its events a view of it selects.

const data = JSON.parse(byId("data").textContent);
const summary = data.summary;
const meanings = new Map(Object.entries(data.meanings));
const LANE_OF = new Map(
  [["allow", "allow"], ["decoy", "decoy"], ["reject", "refuse"], ["drop", "refuse"]]);
// The field of a destination that each `enum activity` adds to.
const ACTIVITIES = [null, "others", "lookups", "connections", "requests", "bytes_out"];
const NOUNS = { lookups: "look-ups", connections: "connections", requests: "requests" };
// How far back an alarm that has no flow of its own looks for what led to it.
const EVENTS_BEFORE_ALARM = 20, SCAN_MILLISECONDS = 60e3;

const runOf = (item) => summary.runs[item.run - 1];
const namesakes = groupBy(summary.runs, (run) => run.name);
const gatewayOf = (run) => summary.gateways.length > 1 && run?.gateway;
const labelsOf = (run) => Object.entries(run.labels).map(([key, value]) => `${key}=${value}`);

function nameOf(run) {
  if (!run) return "";
  const name = run.name || "All traffic";
  return namesakes.get(run.name).length > 1 ? `${name} (run ${run.run})` : name;
}

function readEvents() {
  let microseconds = 0;
  return data.rows.map((row) => {
    const [step, run, flow, port, count, flags, activity, bytes, ...indexes] = row;
    const [details, type, verdict, reason, rule, host, what, faked, alarm, delivery, ended] =
      indexes.map((index) => data.texts[index]);
    microseconds += step;
    return {
      time: microseconds / 1000, run, flow, port, count, counts: Boolean(flags & 1),
      routine: Boolean(flags & 2), fault: Boolean(flags & 4), activity: ACTIVITIES[activity], bytes,
      details, type, verdict, reason, rule, host, what, faked, alarm, delivery, ended,
      lane: (type !== "alert" && LANE_OF.get(verdict)) || "other", haystack: null,
    };
  }).sort((a, b) => a.time - b.time);
}

const allEvents = readEvents();
const eventsByRun = groupBy(allEvents, (event) => event.run);
const fieldsOf = (event) => JSON.parse(event.details);

// With no run, these give those of all runs. A lone run's events include the gateway's own, which
// no other view would show.
const eventsOf = (run) => run && summary.runs.length > 1 ?
  eventsByRun.get(run.run) ?? [] : allEvents;
const rowsOf = (rows, run) => run ? rows.filter((row) => row.run === run.run) : rows;

const whyOf = (item) => [item.reason !== "allowed" && item.reason,
  item.rule && `rule ${item.rule}`].filter(Boolean).join(", ");

// A follow-up has no tag, since its verdict is another event's.
function tagOf(event) {
  if (event.type === "alert") return "alarm";
  if (!event.counts) return "";
  if (event.fault) return "fault";
  return event.ended && event.verdict === "allow" ? "cut off" : event.verdict;
}

// What the page shows of an event without being asked, in a list or a conversation, and the labels
// of its run. Names of fields are not among it: every detach has a field called "halted".
function haystackOf(event) {
  const run = runOf(event), { decoy, honeytoken } = event.type === "decoy" ? fieldsOf(event) : {};
  const said = [decoy?.password && `password: ${decoy.password}`, decoy?.input, decoy?.response,
    honeytoken?.origin, event.alarm && event.counts && event.delivery, NOUNS[event.activity]];
  return visible([clockText(event.time, true), nameOf(run), ...(run ? labelsOf(run) : []),
    tagOf(event), event.type, event.host && placeOf(event.host, event.port), event.what,
    whyOf(event), event.faked && `faked: ${event.faked}`, event.alarm && `alarm:${event.alarm}`,
    ...said].filter(Boolean).join(" ")).toLowerCase();
}

// These events, the rest of their connections, and the look-ups of their hosts.
function withCauses(events, chosen) {
  const key = (event, part) => `${event.run} ${part}`;
  const flows = new Set(chosen.filter((event) => event.flow && event.type !== "dns")
    .map((event) => key(event, event.flow)));
  const lastUse = new Map(chosen.map((event) => [key(event, event.host), event.time]));
  const own = new Set(chosen);
  return events.filter((event) => own.has(event) || flows.has(key(event, event.flow)) ||
    (event.type === "dns" && event.time <= lastUse.get(key(event, event.host))));
}

function ledToAlarm(events, kind) {
  const chosen = [];
  for (const own of groupBy(events, (event) => event.run).values()) {
    const raised = own.filter((event) => event.alarm === kind);
    if (!raised.length) continue;
    const domains = new Set(raised.map((event) => event.reason === "dns_tunnel" && event.host));
    const first = own.indexOf(raised[0]), flowless = !raised[0].flow && kind !== "scan";
    const inScan = (event) => event.verdict && event.verdict !== "allow" && event.counts &&
      event.time >= raised[0].time - SCAN_MILLISECONDS && event.time <= raised.at(-1).time;
    const inTunnel = (event) => event.type === "dns" &&
      event.host.split(".").some((_, at, parts) => domains.has(parts.slice(at).join(".")));
    const isHalt = (event) => event.type === "control" && fieldsOf(event).control?.cause === kind;
    chosen.push(own.filter((event, index) => event.alarm === kind || isHalt(event) ||
      (kind === "scan" && inScan(event)) || (kind === "tunnel" && inTunnel(event)) ||
      (flowless && index < first && index >= first - EVENTS_BEFORE_ALARM)));
  }
  return withCauses(events, chosen.flat());
}

// As a row of the summary's `commands`, if it is one.
function commandOf(event) {
  if (event.type !== "decoy" || !/"(command|failure)"/.test(event.details)) return null;
  const { decoy } = fieldsOf(event);
  const isRepeat = decoy?.action === "failure";
  return (isRepeat || decoy?.action === "command") && typeof decoy.request === "string" &&
    decoy.request ? {
    run: event.run, host: event.host, time: event.time, count: event.count, what: decoy.request,
    service: String(decoy.service ?? ""), failed: decoy.failed === true,
    response: String(decoy.response ?? ""), isRepeat,
  } : null;
}

// What a click on an alarm or a row narrows the events to: a kind, and what that kind needs.
const FOCUSES = {
  alarm: {
    select: ledToAlarm,
    describe: (kind) => `What led to the alarm ${kind}`,
  },
  destination: {
    select: (events, run, host, verdict, reason) => events.filter((event) => event.run === +run &&
      event.host === host && event.verdict === verdict && event.reason === reason),
    describe: (run, host, verdict, reason) => `${placeOf(host)}: ${verdict}, ${reason}`,
  },
  faked: {
    select: (events, run, host, what) => withCauses(events, events.filter((event) =>
      event.run === +run && event.host === host && event.faked === what)),
    describe: (run, host, what) => `Faked: ${what}`,
  },
  command: {
    select: (events, run, host, what) => withCauses(events, events.filter((event) =>
      event.run === +run && event.host === host && commandOf(event)?.what === what)),
    describe: (run, host, what) => `Command: ${what}`,
  },
};

const isNarrowed = (view) =>
  Boolean(view.q.trim() || view.lanes.length || view.focus.length || view.span.length);

function selectEvents(events, view) {
  const [kind, ...details] = view.focus, words = wordsOf(view.q), lanes = new Set(view.lanes);
  const [from = -Infinity, to = Infinity] = view.span;
  return (kind ? FOCUSES[kind].select(events, ...details) : events).filter((event) => {
    if (event.time < from || event.time > to) return false;
    if (lanes.size && !lanes.has(event.lane) && !(event.alarm && lanes.has("alarm")) &&
        !(event.faked && lanes.has("faked"))) return false;
    return words.every((word) => (event.haystack ??= haystackOf(event)).includes(word));
  });
}

// The same rows as the summary's, counted from these events alone.
function countDestinations(events) {
  const groups = groupBy(events.filter((event) => event.activity),
    (event) => [event.run, event.host, event.verdict, event.reason].join("\0"));
  return [...groups.values()].map((group) => {
    const { run, host, verdict, reason, routine, fault } = group[0];
    const row = {
      run, host, verdict, reason, routine, fault: fault && verdict !== "allow",
      rule: group.find((event) => event.rule)?.rule ?? "",
      ports: [...new Set(group.map((event) => event.port))].filter(Boolean),
      events: 0, others: 0, lookups: 0, connections: 0, requests: 0, bytes_out: 0,
    };
    for (const event of group) {
      row.events += event.counts ? event.count : 0;
      row[event.activity] += event.activity === "bytes_out" ? event.bytes : event.count;
    }
    return row;
  });
}

function countFaked(events) {
  const groups = groupBy(events.filter((event) => event.faked),
    (event) => [event.run, event.host, event.faked].join("\0"));
  return [...groups.values()].map((group) => ({
    run: group[0].run, host: group[0].host, what: group[0].faked, time: group[0].time,
    count: sum(group, (event) => event.count),
  }));
}

function countCommands(events) {
  // A server's command is recorded before it runs, so its failure moves it to another row.
  const rows = events.map(commandOf).filter(Boolean)
    .flatMap((row) => (row.isRepeat ? [row, { ...row, failed: false, count: -1 }] : [row]));
  const groups = groupBy(rows,
    (row) => [row.run, row.host, row.what, row.failed, row.service].join("\0"));
  return [...groups.values()]
    .map((group) => ({ ...group[0], count: sum(group, (row) => row.count) }))
    .filter((row) => row.count > 0);
}


// SPDX-License-Identifier: BSD-3-Clause
// The lists that the filter applies to: destinations, faked successes, commands, conversations and
// events.

const tag = (text, tone = LANE_OF.get(text) ?? "other") => text && make(`span.tag.${tone}`, text);

// Lists name the run only where they hold several.
const runCell = (item) => !shownRun() && make("td.of-name", nameOf(runOf(item)));

function section(id, note, items, size, render) {
  fill(byId(id).querySelector("small"), note);
  paged(byId(id).lastElementChild, items, size, render);
}

function whyCell(item) {
  const cell = make("td.soft.why", whyOf(item));
  cell.title = meanings.get(item.reason) ?? "";
  return cell;
}

function destinationRow(row) {
  const ports = row.ports.slice(0, 3).join(",") + (row.ports.length > 3 ? ",\u2026" : "");
  const [count, noun] = [[row.requests, "request"], [row.connections, "connection"],
    [row.lookups, "look-up"], [row.events, "event"]].find(([number]) => number);
  return onActivate(make("tr",
    make("td.tight", row.fault ? tag("fault", "fault") : tag(row.verdict)), runCell(row),
    make("td.mono.host", placeOf(row.host, ports)), whyCell(row),
    make("td.tight", plural(count, noun), row.bytes_out > 0 &&
      make("span.soft", `, ${bytesText(row.bytes_out)} out`))),
  () => focusOn("destination", row.run, row.host, row.verdict, row.reason));
}

const fakedRow = (row) => onActivate(make("tr",
  make("td.tight.mono.soft", clockText(row.time ?? timeOf(row.first))), runCell(row),
  make("td.wide", row.what, row.count > 1 && make("span.soft", ` ${amount(row.count)}\u00d7`),
    make("div.mono.soft", row.host))), () => focusOn("faked", row.run, row.host, row.what));

const commandRow = (row) => onActivate(make("tr",
  make("td.tight.mono.soft", clockText(row.time ?? timeOf(row.first))), runCell(row),
  make("td.mono.host", row.host, row.server && make("div.soft", `from ${row.server}`)),
  make("td.tight", tag(row.service, "decoy"), row.failed && tag("failed", "refuse")),
  make("td.mono.wide", row.what, row.count > 1 && make("span.soft", ` ${amount(row.count)}\u00d7`),
    row.failed && row.response && make("div.soft", row.response))),
() => focusOn("command", row.run, row.host, row.what));

function turnOf(event, index, turns) {
  const { decoy, http, upload, honeytoken } = fieldsOf(event);
  const aside = (text) => text && make("pre.aside", String(text).replaceAll("\r\n", "\n").trimEnd());
  return make(index && turns[index - 1].flow !== event.flow ? "div.turn.opens" : "div.turn",
    make("span.mono.soft", clockText(event.time)),
    make("div",
      make("pre", decoy?.request ?? event.what,
        decoy?.request && http?.status && make("span.soft", ` \u2192 ${http.status}`)),
      aside(decoy?.password && `password: ${decoy.password}`),
      aside(decoy?.input && !(upload && /\\x00/.test(decoy.input)) &&
        `\u2191 ${decoy.input}`),
      aside(upload && `\u2191 upload of ${bytesText(upload.size)}, ` +
        `SHA-256 ${String(upload.sha256).slice(0, 12)}\u2026`),
      !http?.status && aside(decoy?.response),
      honeytoken && make("p.note.alarm", `Honeytoken from ${honeytoken.origin}`),
      honeytoken && make("p.delivery", event.delivery),
      event.faked && make("p.note.faked", `Faked: ${event.faked}`),
      foldedExchangeOf(event)));
}

// All that one run said to one port of one host, a connection at a time.
function conversation(session) {
  const turns = [...groupBy(session, (event) => event.flow).values()].flat(), [first] = turns;
  const body = make("div");
  paged(body, turns, 12, (page) => make("div", ...page.map(turnOf)));
  return make("article", make("h3.spread",
    make("span.mono", !shownRun() && `${nameOf(runOf(first))} \u2192 `,
      placeOf(first.host, first.port)),
    make("span.tag.decoy", fieldsOf(turns.at(-1)).decoy?.service ?? "decoy")), body);
}

// A scan makes many conversations, which must not bury those in which something happened.
const weight = (session) => Number(session.some((event) => event.faked || event.alarm));

// A diverted request that was cut off before the decoy had it is known only from its own event.
function conversationsIn(events) {
  const heard = new Set(events.filter((event) => event.type === "decoy" &&
    event.details.includes('"request":')).map((event) => event.flow));
  const sessions = groupBy(events.filter((event) => event.type === "decoy" ||
    (event.type === "http" && event.verdict === "decoy" && event.flow && !heard.has(event.flow))),
    (event) => [event.run, event.host, event.port].join("\0"));
  return [...sessions.values()].sort((a, b) => weight(b) - weight(a));
}

function eventRow(event) {
  const text = tagOf(event);
  const tone = text === "alarm" ? event.alarm ? "alarm" : "other" :
    text === "fault" ? "fault" : text === "cut off" ? "refuse" : undefined;
  const row = make("tr",
    make("td.tight.mono.soft", clockText(event.time, true)), runCell(event),
    make("td.tight", tag(text, tone)),
    make("td.tight.soft", event.type),
    make("td.mono.host", event.host && placeOf(event.host, event.port)),
    make("td.mono.wide", event.what, event.faked && tag("faked", "faked"),
      event.alarm && event.counts && make("p.delivery", event.delivery)),
    whyCell(event));
  let details = null;
  row.setAttribute("aria-expanded", false);
  return onActivate(row, () => {
    row.setAttribute("aria-expanded", !details?.isConnected);
    if (details?.isConnected) return details.remove();
    const fields = { flow_id: event.flow || undefined, ...fieldsOf(event) };
    const cell = make("td.wide", make("p.delivery", event.delivery), exchangeOf(event),
      make("pre", JSON.stringify(fields, null, 2)));
    cell.colSpan = row.cells.length;
    row.after(details = make("tr", cell));
  });
}

// The tiles and the timeline count verdicts, so this says how its lines make up that count.
function eventsNote(events) {
  const verdicts = events.filter((event) => event.counts), count = sum(verdicts, (e) => e.count);
  const others = events.length - verdicts.length;
  return [make("span.count", amount(events.length)), events.length > 0 &&
    `: ${plural(count, "verdict")}${count === verdicts.length ? "" :
      ` in ${plural(verdicts.length, "line")}`}, and ${plural(others, "other line")}`];
}

// With no filter the rows are the summary's, which counts even events that found no room here.
function showLists(run, events, narrowed) {
  const counted = narrowed ? countDestinations(events) :
    rowsOf([...summary.allowed, ...summary.denied], run);
  const destinations = counted.filter((row) => row.events && (narrowed || !row.routine))
    .sort((a, b) => (a.verdict === "allow") - (b.verdict === "allow"));
  const faked = narrowed ? countFaked(events) : rowsOf(summary.faked, run);
  const commands = narrowed ? countCommands(events) : rowsOf(summary.commands, run);
  const sessions = conversationsIn(events), runHead = !run && "Run";

  section("destinations", amount(destinations.length), destinations, 12,
    table(["Verdict", runHead, "Host", "Why", "Activity"], destinationRow));
  section("faked", faked.length ? `${amount(faked.length)}; none really happened` : "0", faked, 8,
    table(["Time", runHead, "What the sandbox was led to believe"], fakedRow));
  section("commands", amount(commands.length), commands, 15,
    table(["Time", runHead, "Host", "Service", "What the sandbox sent"], commandRow));
  byId("commands").hidden = !summary.commands.length;
  section("conversations", amount(sessions.length), sessions, 10,
    (page) => make("div.sessions", ...page.map(conversation)));
  section("events", make("span", ...eventsNote(events)), events, 50,
    table(["Time", runHead, "Verdict", "Type", "Host", "What", "Why"], eventRow));
}

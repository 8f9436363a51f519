// SPDX-License-Identifier: BSD-3-Clause
// Builds the report from its data (page.c). Any string in that may be a sandbox's: make() is the
// one way onto the page, and it makes text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const summary = data.summary;
const several = summary.sandboxes.length > 1;
const meanings = new Map(Object.entries(data.meanings));
const LANE_OF = new Map(
  [["allow", "allow"], ["decoy", "decoy"], ["reject", "refuse"], ["drop", "refuse"]]);
const filter = { words: [], lanes: new Set(), sandbox: "", from: -Infinity, to: Infinity };

// Control characters, and those that hide or reorder text, are spelt out.
const visible = (text) => String(text).replace(/(?![\n\t])[\p{C}\p{Zl}\p{Zp}]/gu,
  (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
const amount = (number) => number.toLocaleString("en");
const plural = (number, noun, nouns = `${noun}s`) =>
  `${amount(number)} ${number === 1 ? noun : nouns}`;
const timeOf = (timestamp) => Date.parse(timestamp.replace(/([+-]\d\d)(\d\d)$/, "$1:$2"));
const placeOf = (host, ports) =>
  ports ? `${host.includes(":") ? `[${host}]` : host}:${ports}` : host || "(not recorded)";

// make("td.mono", "text", node). Children that are empty or false are left out.
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  node.append(...children.filter(Boolean)
    .map((part) => part instanceof Node ? part : visible(part)));
  return node;
}

function onActivate(node, action) {
  node.tabIndex = 0;
  node.addEventListener("click", () => getSelection().isCollapsed && action());
  node.addEventListener("keydown", (key) => key.key === "Enter" && action());
  return node;
}

function button(action, ...children) {
  const node = make("button", ...children);
  node.addEventListener("click", action);
  return node;
}

function readEvents() {
  let microseconds = 0;
  return data.rows.map((row) => {
    const [step, flow, port, count, flags, ...indexes] = row;
    const [details, type, sandbox, verdict, reason, rule, host, what, faked, alarm] =
      indexes.map((index) => data.texts[index]);
    microseconds += step;
    return {
      time: microseconds / 1000, flow, port, count, counts: Boolean(flags & 1), details, type,
      sandbox, verdict, reason, rule, host, what, faked, alarm: alarm === "denied" ? "" : alarm,
      lane: (type !== "alert" && LANE_OF.get(verdict)) || "other", haystack: null,
    };
  }).sort((a, b) => a.time - b.time);
}

const events = readEvents();
const began = events[0]?.time ?? 0, ended = events.at(-1)?.time ?? 0;
const timeline = new Timeline(byId("chart"), (from, to) => {
  Object.assign(filter, { from, to });
  refresh();
});

function durationText(milliseconds) {
  const [size, unit] = [[864e5, "days"], [36e5, "h"], [6e4, "min"]]
    .find(([least]) => milliseconds >= 2 * least) ?? [1e3, "s"];
  return `${(milliseconds / size).toFixed(1)} ${unit}`;
}

function bytesText(bytes) {
  const power = Math.floor(Math.log10(bytes || 1) / 3);
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${"kMGTPE"[power - 1]}B` : `${bytes} B`;
}

function showHeader() {
  const only = several ? undefined : summary.sandboxes[0];
  const title = only?.name ??
    (several ? `${amount(summary.sandboxes.length)} sandboxes` : "All traffic");
  const facts = [
    ...Object.entries(only?.labels ?? {}),
    ["Began", summary.first &&
      `${summary.first.slice(0, 10)} ${clockText(timeOf(summary.first))} UTC`],
    ["Lasted", summary.first && durationText(timeOf(summary.last) - timeOf(summary.first))],
    ["Events", amount(summary.events)],
    ["Policy", only?.policy.slice(0, 12)],
  ];
  document.title = `${visible(title)} - Sallyport report`;
  byId("title").append(visible(title));
  byId("facts").append(...facts.filter(([, value]) => value)
    .map(([name, value]) => make("div", make("dt", name), make("dd", value))));
}

function showGlance() {
  const hosts = (rows) =>
    new Set(rows.filter((row) => row.events && !row.routine).map((row) => row.host)).size;
  const alarms = plural(summary.alarms.length, "alarm"), { verdicts } = summary;
  const denied = hosts(summary.denied);
  const faked = summary.faked.length + summary.unlisted.faked;
  const unlisted = Object.values(summary.unlisted).reduce((a, b) => a + b);
  const caveats = [
    summary.unreadable && `${plural(summary.unreadable, "line")} of the log could not be read.`,
    summary.undecided &&
      `The capture does not show the verdict of ${plural(summary.undecided, "event")}.`,
    data.omitted && `The totals include ${plural(data.omitted, "event")} that this page has no ` +
      "room for. Narrow it with --sandbox or --since.",
    unlisted && `The lists are full, and leave out ${plural(unlisted, "event")}.`,
  ].filter(Boolean).join(" ");

  byId("verdict").className = summary.outcome;
  byId("headline").append({
    halted: summary.alarms.length ? `Halted, with ${alarms}` : "Halted",
    alarm: `${alarms} raised`,
    denied: "Went beyond the policy",
    clean: summary.events ? "Stayed within the policy" : "No events",
  }[summary.outcome]);
  byId("gist").append(
    `The policy allowed ${plural(hosts(summary.allowed), "destination")} and denied ` +
    `${denied ? amount(denied) : "none"}.`,
    faked ? ` Decoys faked ${plural(faked, "success", "successes")}.` : "");
  byId("tiles").append(...[
    ["allow", verdicts.allow, "allowed"], ["decoy", verdicts.decoy, "decoyed"],
    ["refuse", verdicts.reject + verdicts.drop, "refused"], ["faked", faked, "faked"],
  ].map(([tone, count, name]) =>
    make(`div.${count ? tone : "other"}`, make("b", amount(count)), name)));
  byId("caveats").append(caveats);
  byId("caveats").hidden = !caveats;
}

function showAlarms() {
  const kinds = groupBy(summary.alarms, (row) => row.kind);
  byId("alarms").hidden = kinds.size === 0;
  for (const [kind, rows] of kinds) {
    const [first] = rows, count = rows.reduce((sum, row) => sum + (row.events || row.alerts), 0);
    byId("alarms").append(button(() => search(`alarm:${kind}`),
      make("span.spread", make("b", kind), make("span.soft", clockText(timeOf(first.first)))),
      make("span.mono", first.host,
        count > 1 && make("span.soft", ` (${amount(count)} in all)`)),
      make("span.soft", first.events ? first.meaning : first.what),
      several && make("span", rows.length > 1 ? `${rows.length} sandboxes` : first.sandbox)));
  }
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Only one page of a list is ever in the document, which keeps a long log quick.
function paged(holder, items, size, render, start = 0) {
  const end = Math.min(start + size, items.length);
  const last = Math.floor((items.length - 1) / size) * size;
  const turn = (name, to) => Object.assign(
    button(() => paged(holder, items, size, render, to), name), { disabled: to === start });
  holder.replaceChildren(items.length ? render(items.slice(start, end)) : make("p.soft", "None."));
  if (items.length <= size) return;
  holder.append(make("div.pager",
    make("span.soft", `${amount(start + 1)}\u2013${amount(end)} of ${amount(items.length)}`),
    turn("First", 0), turn("Back", Math.max(start - size, 0)),
    turn("Next", Math.min(start + size, last)), turn("Last", last)));
}

function section(id, note, items, size, render) {
  byId(id).querySelector("small").textContent = note;
  paged(byId(id).lastElementChild, items, size, render);
}

const table = (heads, rowOf) => (items) => make("table",
  make("tr", ...heads.filter(Boolean).map((head) => make("th", head))), ...items.map(rowOf));
const tag = (verdict) => make(`span.tag.${LANE_OF.get(verdict) ?? "other"}`, verdict);

function whyCell(item) {
  const cell = make("td.soft.tight", [item.reason !== "allowed" && item.reason,
    item.rule && `rule ${item.rule}`].filter(Boolean).join(", "));
  cell.title = meanings.get(item.reason) ?? "";
  return cell;
}

function destinationRow(row) {
  const ports = row.ports.slice(0, 3).join(",") + (row.ports.length > 3 ? ",\u2026" : "");
  const [count, noun] = [[row.requests, "request"], [row.connections, "connection"],
    [row.lookups, "look-up"], [row.events, "event"]].find(([number]) => number);
  return onActivate(make("tr",
    make("td.tight", tag(row.verdict)), several && make("td", row.sandbox),
    make("td.mono.host", placeOf(row.host, ports)), whyCell(row),
    make("td.tight", plural(count, noun), row.bytes_out > 0 &&
      make("span.soft", `, ${bytesText(row.bytes_out)} out`))), () => search(row.host));
}

const fakedRow = (row) => onActivate(make("tr",
  make("td.tight.mono.soft", clockText(timeOf(row.first))), several && make("td", row.sandbox),
  make("td", row.what, row.count > 1 && make("span.soft", ` ${amount(row.count)}\u00d7`),
    make("div.mono.soft", row.host))), () => search(row.host));

function turnOf(event, index, turns) {
  const { decoy = {}, http = {}, upload, honeytoken } = JSON.parse(event.details);
  const aside = (text) => text && make("pre.aside", String(text).replaceAll("\r\n", "\n").trimEnd());
  return make(index && turns[index - 1].flow !== event.flow ? "div.turn.opens" : "div.turn",
    make("span.mono.soft", clockText(event.time)),
    make("div",
      make("pre", decoy?.request ?? event.what,
        http?.status && make("span.soft", ` \u2192 ${http.status}`)),
      aside(decoy?.password && `password: ${decoy.password}`),
      aside(decoy?.input && !(upload && /\\x00/.test(decoy.input)) &&
        `\u2191 ${decoy.input}`),
      aside(upload && `\u2191 upload of ${bytesText(upload.size)}, ` +
        `SHA-256 ${String(upload.sha256).slice(0, 12)}\u2026`),
      !http?.status && aside(decoy?.response),
      honeytoken && make("p.note.alarm", `Honeytoken from ${honeytoken.origin}`),
      event.faked && make("p.note.faked", `Faked: ${event.faked}`)));
}

// All that one sandbox said to one port of one host, a connection at a time.
function conversation(talk) {
  const turns = [...groupBy(talk, (event) => event.flow).values()].flat(), [first] = turns;
  const body = make("div");
  paged(body, turns, 12, (page) => make("div", ...page.map(turnOf)));
  return make("article", make("h3.spread",
    make("span.mono", several && `${first.sandbox} \u2192 `, placeOf(first.host, first.port)),
    make("span.tag.decoy", JSON.parse(turns.at(-1).details).decoy?.service ?? "decoy")), body);
}

function eventRow(event) {
  const row = make("tr",
    make("td.tight.mono.soft", clockText(event.time, true)),
    several && make("td", event.sandbox),
    make("td.tight", event.type === "alert" ?
      make(`span.tag.${event.alarm ? "alarm" : "other"}`, "alarm") :
      event.verdict && tag(event.verdict)),
    make("td.tight.soft", event.type),
    make("td.mono.host", event.host && placeOf(event.host, event.port)),
    make("td.mono", event.what, event.faked && make("span.tag.faked", "faked")),
    whyCell(event));
  let details = null;
  return onActivate(row, () => {
    if (details?.isConnected) return details.remove();
    const fields = { flow_id: event.flow || undefined, ...JSON.parse(event.details) };
    const cell = make("td", make("pre", JSON.stringify(fields, null, 2)));
    cell.colSpan = row.cells.length;
    row.after(details = make("tr", cell));
  });
}

function selected(event) {
  const { lanes, words } = filter;
  if (event.time < filter.from || event.time > filter.to) return false;
  if (filter.sandbox && event.sandbox !== filter.sandbox) return false;
  if (lanes.size && !lanes.has(event.lane) && !(event.alarm && lanes.has("alarm")) &&
      !(event.faked && lanes.has("faked"))) return false;
  if (!words.length) return true;
  event.haystack ??= [event.sandbox, event.type, event.verdict, event.reason, event.rule,
    placeOf(event.host, event.port), event.what, event.alarm && `alarm:${event.alarm}`,
    event.details].join(" ").toLowerCase();
  return words.every((word) => event.haystack.includes(word));
}

// The summary's rows stay if a shown event belongs to them, or if they match the words themselves:
// the page may have had no room for their events.
function rowsFor(rows, shown, keyOf) {
  const keys = new Set(shown.map(keyOf));
  const onlyWords = !filter.lanes.size && !filter.sandbox && filter.to === Infinity;
  return rows.filter((row) => keys.has(keyOf(row)) ||
    (onlyWords && filter.words.every((word) => row.host.includes(word))));
}

// A scan makes many conversations, which must not bury those in which something happened.
const weight = (talk) => Number(talk.some((event) => event.faked || event.alarm));

function refresh() {
  const shown = events.filter(selected), zoomed = filter.to !== Infinity;
  const key = (...parts) => parts.join("\0");
  const destinations = rowsFor([...summary.allowed, ...summary.denied], shown,
    (item) => key(item.sandbox, item.host, item.verdict, item.reason))
    .filter((row) => row.events && (!row.routine || filter.words.length));
  const faked = rowsFor(summary.faked, shown.filter((event) => event.faked),
    (item) => key(item.sandbox, item.host, item.faked ?? item.what));
  const talks = [...groupBy(shown.filter((event) => event.type === "decoy"),
    (event) => key(event.sandbox, event.host, event.port)).values()]
    .sort((a, b) => weight(b) - weight(a));

  byId("clear").hidden = !(zoomed || filter.words.length || filter.lanes.size || filter.sandbox);
  byId("range").textContent = zoomed ?
    `${clockText(filter.from, true)} to ${clockText(filter.to, true)} UTC` : "UTC; drag to zoom";
  for (const chip of byId("lanes").children) {
    chip.setAttribute("aria-pressed", filter.lanes.has(chip.className));
  }
  section("destinations", amount(destinations.length), destinations, 12,
    table(["Verdict", several && "Sandbox", "Host", "Why", "Activity"], destinationRow));
  section("faked", "none of these really happened", faked, 8,
    table(["Time", several && "Sandbox", "What the sandbox was led to believe"], fakedRow));
  section("conversations", amount(talks.length), talks, 10,
    (page) => make("div.talks", ...page.map(conversation)));
  section("events", amount(shown.length), shown, 50,
    table(["Time", several && "Sandbox", "Verdict", "Type", "Host", "What", "Why"], eventRow));
  timeline.draw(shown, zoomed ? filter.from : began, zoomed ? filter.to : ended);
}

function search(text) {
  byId("search").value = text;
  filter.words = text.toLowerCase().split(/\s+/).filter(Boolean);
  refresh();
}

function wireFilters() {
  let pending;
  const soon = (action) => () => {
    clearTimeout(pending);
    pending = setTimeout(action, 120);
  };
  for (const [lane, name] of Object.entries({ ...LANES, faked: "Faked", alarm: "Alarms" })) {
    const chip = button(() => {
      if (!filter.lanes.delete(lane)) filter.lanes.add(lane);
      refresh();
    }, name);
    byId("lanes").append(Object.assign(chip, { className: lane }));
  }
  byId("sandbox").hidden = !several;
  byId("sandbox").append(new Option("All sandboxes", ""),
    ...summary.sandboxes.map(({ name }) => new Option(visible(name), name)));
  byId("sandbox").addEventListener("change", () => {
    filter.sandbox = byId("sandbox").value;
    refresh();
  });
  byId("clear").addEventListener("click", () => {
    Object.assign(filter, { lanes: new Set(), sandbox: "", from: -Infinity, to: Infinity });
    byId("sandbox").value = "";
    search("");
  });
  const applyWords = soon(() => search(byId("search").value));
  byId("search").addEventListener("input", applyWords);
  addEventListener("resize", () => byId("chart").clientWidth !== timeline.width && applyWords());
}

showHeader();
showGlance();
showAlarms();
wireFilters();
refresh();

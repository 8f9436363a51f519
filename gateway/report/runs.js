
// SPDX-License-Identifier: BSD-3-Clause
// The table of runs, with which the report of a batch opens.

// In order of gravity.
const OUTCOMES = ["halted", "alarm", "denied", "incomplete", "clean"];
const ATTEMPTS_SHOWN = 3, RUNS_ON_A_PAGE = 100;
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

function attemptsOf(run) {
  const shown = run.tried.slice(0, ATTEMPTS_SHOWN), more = run.hosts_tried - shown.length;
  return [
    ...shown.map((attempt) => ["div.mono.clipped",
      `${placeOf(attempt.host, attempt.ports[0])} ${attempt.what}`]),
    more > 0 && ["div.soft", `and ${plural(more, "more host")}`],
    run.faked > 0 && ["div.note.faked", plural(run.faked, "faked success", "faked successes")],
  ];
}

// A cell is a list of [element, text], so that the filter reads exactly what is shown.
const RUN_COLUMNS = {
  name: {
    head: "Run", key: nameOf,
    cell: (run) => [["a", nameOf(run)], ["div.soft", gatewayOf(run)]],
  },
  labels: {
    head: "Labels", key: (run) => labelsOf(run).join(" "),
    cell: (run) => labelsOf(run).map((label) => ["span.label", label]),
  },
  outcome: {
    head: "Outcome",
    key: (run) => String(2 * OUTCOMES.indexOf(run.outcome) + (run.faults ? 0 : 1)),
    cell: (run) => [[`span.tag.${run.outcome}`, run.outcome],
      run.halt?.released && ["span.tag.other", "released"],
      !run.complete && run.outcome !== "incomplete" && ["span.tag.incomplete", "incomplete"],
      run.faults > 0 && ["span.tag.fault", "fault"]],
  },
  why: {
    head: "Why", key: (run) => run.why,
    cell: (run) => [["span", run.why]],
  },
  alarm: {
    head: "First alarm", key: (run) => run.first_alarm?.kind ?? "",
    cell: ({ first_alarm: first, alarms }) => !first ? [] : [["b.note.alarm", first.kind],
      ["div.soft", clockText(timeOf(first.first))],
      alarms.length > 1 && ["div.soft", `then ${alarms.slice(1).join(", ")}`]],
  },
  tried: {
    head: "What it tried", key: (run) => run.tried[0]?.host ?? "",
    cell: attemptsOf,
  },
  began: {
    head: "Began", key: (run) => run.first,
    cell: (run) => [["span.soft", `${run.first.slice(5, 10)} ${clockText(timeOf(run.first))}`]],
  },
};

const cellOf = (column, run) => column.cell(run).filter((part) => part && part[1]);

function selectRuns(view) {
  const words = wordsOf(view.find), { key } = RUN_COLUMNS[view.sort];
  const textOf = (run) => visible(Object.values(RUN_COLUMNS)
    .flatMap((column) => cellOf(column, run).map(([, text]) => text)).join(" ")).toLowerCase();
  // Empty cells come last either way.
  const compare = (a, b) => !key(a) - !key(b) || inOrder(key(a), key(b)) * (view.down ? -1 : 1);
  return summary.runs.filter((run) => {
    const text = words.length ? textOf(run) : "";
    return (!view.outcomes.length || view.outcomes.includes(run.outcome)) &&
      words.every((word) => text.includes(word));
  }).sort(compare);
}

function runRow(run) {
  const row = make("tr", ...Object.entries(RUN_COLUMNS).map(([name, column]) =>
    make(`td.of-${name}`, ...cellOf(column, run).map((part) => make(...part)))));
  const link = row.querySelector("a");
  link.id = `run-${run.run}`;
  link.href = addressOf({ ...view, ...UNFILTERED, run: String(run.run) });
  row.addEventListener("click", (click) =>
    click.target !== link && getSelection().isCollapsed && link.click());
  return row;
}

function sortButton([name, column]) {
  const head = make("th", Object.assign(button(() => {
    change({ sort: name, down: view.sort === name && !view.down });
    byId(`sort-${name}`).focus();
  }, column.head), { id: `sort-${name}` }));
  if (view.sort === name) head.setAttribute("aria-sort", view.down ? "descending" : "ascending");
  return head;
}

// `left` is the run that the reader has just come back from, which stays in sight.
function showRuns(left) {
  const runs = selectRuns(view), all = summary.runs.length;
  const start = Math.floor(Math.max(runs.indexOf(left), 0) / RUNS_ON_A_PAGE) * RUNS_ON_A_PAGE;
  fill(byId("runs").querySelector("small"),
    runs.length === all ? amount(all) : `${amount(runs.length)} of ${amount(all)}`);
  paged(byId("runs").lastElementChild, runs, RUNS_ON_A_PAGE, (page) => make("table",
    make("tr.heads", ...Object.entries(RUN_COLUMNS).map(sortButton)), ...page.map(runRow)), start);
  if (left) byId(`run-${left.run}`)?.focus();
}

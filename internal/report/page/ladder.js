// The ladder: a rung for each row, between the lines of the two ends. Brackets outside the lines
// join a request to its response, and a Terminate to its cause.

const rungHeight = 48;
const linesPerBlock = 50;
const bracketLanes = 5;

// rows are those shown, and lines gives the position of each among rungs and gaps.
const ladder = { rows: [], lines: new Map() };

function drawEnds() {
  replace($("ends"), state.connection.ends.map((address, side) =>
    html("div", {}, html("strong", {}, sideNames[side]), html("span", {}, address))));
}

function drawLadder() {
  const { rows, skipped } = state.connection;
  const lines = [];
  Object.assign(ladder, { rows: rows.filter(passesFilters), lines: new Map() });
  for (const row of ladder.rows) {
    if (row.skipped && !isFiltered()) lines.push(gap(row.skipped));
    ladder.lines.set(row, lines.length);
    lines.push(rung(row));
  }
  if (skipped && !isFiltered()) lines.push(gap(skipped));
  replace($("ladder"), lines.length
    ? html("div", { class: "rungs", style: { "--rung": `${rungHeight}px` } }, inBlocks(lines), brackets(0), brackets(1))
    : html("p", { class: "aside" }, "No message on this page passes the filters."));
  $("matches").textContent = isFiltered() ? `${grouped.format(ladder.rows.length)} of ${grouped.format(rows.length)} shown` : "";
  markSelection();
}

// inBlocks lets the browser put off laying out the far parts of a long ladder.
function inBlocks(lines) {
  if (lines.length <= linesPerBlock) return lines;
  return Array.from({ length: Math.ceil(lines.length / linesPerBlock) }, (_, i) => {
    const block = lines.slice(i * linesPerBlock, (i + 1) * linesPerBlock);
    return html("div", { class: "block", role: "presentation", style: { height: `${block.length * rungHeight}px` } }, block);
  });
}

function gap({ messages, others }) {
  const lost = [messages && count(messages, "message"), others && count(others, "note")].filter(Boolean);
  return html("div", { class: "gap" }, html("span", {}, `${lost.join(" and ")} left out`));
}

const badge = (severity) => html("span", { class: `badge ${severity}` }, severity);

function rung(row) {
  const severity = ["violation", "warning"].find((s) => row.findings?.some((f) => f.severity === s));
  return html("div", { id: `row-${row.at}`, class: `rung ${row.class} from-${row.from}`, role: "option", onclick: () => choose(row) },
    html("div", { class: "when" }, formatTime(row.time), html("br"), formatFrames(row.frames)),
    html("div", { class: "wire" },
      html("div", { class: "name" }, html("span", { class: "unseen" }, `${sideNames[row.from]}: `), row.name, severity && badge(severity)),
      html("div", { class: "summary" }, row.summary)));
}

// brackets draws the joins that begin with a message of one side, on that side.
function brackets(side) {
  const byPosition = new Map(ladder.rows.map((row) => [row.at, row]));
  const busyUntil = new Array(bracketLanes).fill(-1);
  const paths = ladder.rows.filter((row) => byPosition.get(row.follows)?.from === side).map((row) => {
    const [top, bottom] = [byPosition.get(row.follows), row].map((end) => (ladder.lines.get(end) + 0.5) * rungHeight);
    const free = busyUntil.findIndex((until) => until < top);
    const lane = free >= 0 ? free : busyUntil.indexOf(Math.min(...busyUntil));
    busyUntil[lane] = bottom;
    return svg("path", { class: row.class, "data-rows": `${row.follows} ${row.at}`, d: `M0 ${top}H${12 + 4 * lane}V${bottom}H0` });
  });
  return svg("svg", { class: `brackets side-${side}`, "aria-hidden": true }, paths);
}

function markSelection() {
  const box = $("ladder");
  for (const element of box.querySelectorAll(".selected, .partner")) {
    element.classList.remove("selected", "partner");
    element.removeAttribute("aria-selected");
  }
  const selected = state.row && $(`row-${state.row.at}`);
  if (!selected) return;
  selected.classList.add("selected");
  selected.setAttribute("aria-selected", true);
  box.setAttribute("aria-activedescendant", selected.id);
  $(`row-${partnerOf(state.row)?.at}`)?.classList.add("partner");
  for (const path of box.querySelectorAll(`[data-rows~="${state.row.at}"]`)) {
    path.classList.add("partner");
    path.parentNode.append(path);
  }
  reveal(box, selected);
}

function step(distance) {
  const to = ladder.rows.indexOf(state.row) + distance;
  choose(ladder.rows[Math.min(Math.max(to, 0), ladder.rows.length - 1)]);
}

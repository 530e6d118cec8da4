// Which rows the ladder shows.

const classNames = {
  startup: "Start-up", send: "Sends", write: "Writes", read: "Reads", atomic: "Atomics",
  terminate: "Terminate", close: "Closing", capture: "Capture notes", other: "Other",
};

const filters = { words: [], sender: "", hidden: new Set(), onlyFindings: false };

const isFiltered = () => Boolean(filters.words.length || filters.sender || filters.hidden.size || filters.onlyFindings);
const hasFinding = (row) => Boolean(row.findings) || row.class === "terminate";

function passesFilters(row) {
  return !filters.hidden.has(row.class)
    && (!filters.sender || Number(filters.sender) === row.from)
    && (!filters.onlyFindings || hasFinding(row))
    && filters.words.every((word) => mentions(row, word));
}

function mentions(row, word) {
  row.text ??= [row.name, row.summary, "frames", ...(row.findings ?? []).map((f) => `${f.severity} ${f.rule}`)].join(" ").toLowerCase();
  return row.text.includes(word) || (/^\d+$/.test(word) && row.frames[0] <= word && word <= row.frames[1]);
}

function readFilters() {
  filters.words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  filters.sender = $("sender").value;
  filters.hidden = new Set([...$("classes").querySelectorAll("input:not(:checked)")].map((box) => box.value));
  filters.onlyFindings = $("only-findings").checked;
  $("clear").hidden = !isFiltered();
}

// resetFilters lets every row pass, and offers a box for each class that the connection has.
function resetFilters() {
  const found = new Set(state.connection.rows.map((row) => row.class));
  replace($("classes"), Object.entries(classNames).filter(([name]) => found.has(name)).map(([name, label]) =>
    html("label", {}, html("input", { type: "checkbox", value: name, checked: "" }), ` ${label}`)));
  $("search").value = $("sender").value = "";
  $("only-findings").checked = false;
  $("findings-filter").hidden = !state.connection.rows.some(hasFinding);
  readFilters();
}

function clearFilters() {
  resetFilters();
  drawLadder();
}

function applyFilters() {
  readFilters();
  drawLadder();
  if (!ladder.rows.includes(state.row)) select(ladder.rows[0]);
}

// The keyboard. help.html lists these keys.

const pageOfRows = 10;

const keys = {
  j: () => step(1),
  k: () => step(-1),
  "]": () => selectPart(state.part + 1),
  "[": () => selectPart(state.part - 1),
  p: () => choose(state.row && partnerOf(state.row)),
  f: nextFinding,
  c: nextConnection,
  "/": () => $("search").focus(),
  Escape: clearFilters,
  t: switchTheme,
  "?": () => $("help").showModal(),
};

// These scroll the page, unless the ladder has the focus.
const ladderKeys = {
  ArrowDown: keys.j,
  ArrowUp: keys.k,
  ArrowRight: keys["]"],
  ArrowLeft: keys["["],
  PageDown: () => step(pageOfRows),
  PageUp: () => step(-pageOfRows),
  End: () => step(Infinity),
  Home: () => step(-Infinity),
};

const searchKeys = { Escape: clearFilters, Enter: () => $("ladder").focus(), ArrowDown: () => $("ladder").focus() };

function pressKey(event) {
  // Some keyboards need AltGr or Option for the brackets.
  if (event.metaKey || (event.ctrlKey && !event.altKey) || $("help").open) return;
  const { id } = event.target;
  const action = id === "search" ? searchKeys[event.key] : (id === "ladder" && !event.altKey && ladderKeys[event.key]) || keys[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

function nextFinding() {
  const found = state.connection.rows.filter(hasFinding);
  choose(found.find((row) => row.at > state.row.at) ?? found[0]);
}

function nextConnection() {
  showConnection(data.connections[(data.connections.indexOf(state.connection) + 1) % data.connections.length]);
}

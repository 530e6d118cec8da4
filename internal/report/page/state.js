// What is selected. The address has it as #c2-17, for row 17 of connection 2, so links can name it.

const data = JSON.parse($("data").textContent);
const state = { connection: null, row: null, part: 0 };

const rowAt = (at, connection = state.connection) => connection.rows.find((row) => row.at === at);
const addressOf = (row) => `#c${state.connection.number}-${row.at}`;

// followerOf gives the response to a request, or the Terminate that a message caused.
function followerOf(row) {
  const followers = state.connection.rows.filter((other) => other.follows === row.at);
  return followers.find((other) => other.class === "terminate") ?? followers[0];
}

const partnerOf = (row) => rowAt(row.follows) ?? followerOf(row);

function showConnection(connection, row) {
  Object.assign(state, { connection, row: null });
  $("connection").value = connection.number;
  for (const label of document.querySelectorAll(".which")) {
    label.textContent = data.connections.length > 1 ? `of connection ${connection.number}` : "";
  }
  replace($("detail"));
  resetFilters();
  drawEnds();
  drawLadder();
  drawPlacement();
  drawPlots();
  select(row ?? rowAt(connection.focus) ?? connection.rows[0]);
}

function select(row) {
  if (!row) return;
  const faulty = row.parts?.findIndex((part) => part.faulty) ?? 0;
  Object.assign(state, { row, part: Math.max(faulty, 0) });
  if (!passesFilters(row)) clearFilters();
  markSelection();
  drawDetail();
}

// choose is select at the reader's wish, which the address then remembers.
function choose(row) {
  if (!row) return;
  select(row);
  history.replaceState(null, "", addressOf(row));
}

function selectPart(index) {
  if (!state.row?.parts?.[index]) return;
  state.part = index;
  drawParts();
}

// goTo selects the row that an address names, and says whether there is one.
function goTo(address) {
  const [, number, at] = /^#c(\d+)-(\d+)$/.exec(address) ?? [];
  const connection = data.connections.find((c) => c.number === Number(number));
  if (!connection) return false;
  const row = rowAt(Number(at), connection);
  if (connection === state.connection) select(row);
  else showConnection(connection, row);
  $("messages").scrollIntoView();
  $("ladder").focus({ preventScroll: true });
  return true;
}

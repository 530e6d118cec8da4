// The selected row: what it is, what it is tied to, and what is wrong with it.

function drawDetail() {
  const { row } = state;
  replace($("detail"),
    html("h3", {}, row.name),
    html("p", { class: "muted" },
      `${row.class === "capture" ? "About" : "From"} the ${sideNames[row.from]}, at ${formatTime(row.time)}, in ${formatFrames(row.frames)}`),
    row.summary && html("p", { class: "summary" }, withTerms(row.summary)),
    html("p", { class: "aside" }, withTerms(`${data.about[row.name] ?? data.about[row.class]} ${row.aside ?? ""} `), ties(row)),
    (row.findings ?? []).map((f) => html("div", { class: `finding ${f.severity}` }, badge(f.severity),
      html("div", {}, html("p", {}, f.observed), html("p", { class: "muted" }, `${f.expected} `, html("code", {}, f.rule))))),
    html("div", { id: "parts" }));
  $("detail").scrollTop = 0;
  drawParts();
}

function ties(row) {
  const linkTo = (other) => html("a", { href: addressOf(other) }, `the ${other.name} in ${formatFrames(other.frames)}`);
  const [earlier, later] = [rowAt(row.follows), followerOf(row)];
  const latency = (response) => (response.latency ? `; the Read took ${formatDuration(response.latency)}. ` : ". ");
  const verb = row.class === "terminate" ? "This one was caused by " : "This one answers ";
  return [
    earlier && [verb, linkTo(earlier), latency(row)],
    row.follows < 0 && `${verb}a message that this page leaves out. `,
    later && [later.class === "terminate" ? "This one caused " : "This one is answered by ", linkTo(later), latency(later)],
  ];
}

function drawParts() {
  const { row } = state;
  const part = row.parts?.[state.part];
  if (!part) return;
  const focused = document.activeElement.id;
  const move = (label, id, to) => button(label, () => selectPart(to), { id, "aria-disabled": !row.parts[to] });
  replace($("parts"),
    html("h4", {}, "How it nests"),
    nesting(row),
    html("div", { class: "heading" },
      html("h4", { id: "part-title" }, row.count > 1 ? `Bytes of segment ${part.index} of ${row.count}` : "Bytes"),
      row.parts.length > 1 && html("span", {}, move("Previous", "previous-part", state.part - 1), " ", move("Next", "next-part", state.part + 1))),
    bytesAndFields(part));
  if (focused.endsWith("-part")) $(focused)?.focus({ preventScroll: true });
}

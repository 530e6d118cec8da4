// Wiring the page up.

// The page follows the system's theme until the reader switches.
function switchTheme() {
  const root = document.documentElement;
  const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = current === "dark" ? "light" : "dark";
}

function start() {
  const byNumber = data.connections.toSorted((a, b) => a.number - b.number);
  replace($("connection"), byNumber.map((c) => html("option", { value: c.number }, `Connection ${c.number}: ${c.ends.join(" → ")}`)));
  $("connection").hidden = byNumber.length === 1;
  $("connection").addEventListener("change", ({ target }) => showConnection(byNumber[target.selectedIndex]));

  $("filters").addEventListener("input", applyFilters);
  $("clear").addEventListener("click", clearFilters);
  $("theme").addEventListener("click", switchTheme);
  $("show-help").addEventListener("click", keys["?"]);
  $("close-help").addEventListener("click", () => $("help").close());
  addEventListener("keydown", pressKey);
  addEventListener("hashchange", () => goTo(location.hash));
  // A link to the address that the page has already brings no hashchange.
  addEventListener("click", ({ target }) => {
    if (target.closest("a")?.hash === location.hash) goTo(location.hash);
  });

  explainTerms($("answer"));
  if (!goTo(location.hash)) showConnection(data.connections[0]);
}

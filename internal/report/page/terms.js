// Jargon gets its meaning from the help, for whoever points at it.

const terms = new Map([...$("terms").querySelectorAll("dt")].map((dt) => [dt.textContent, dt.nextElementSibling.textContent]));
const termPattern = new RegExp(`\\b(${[...terms.keys()].join("|")})\\b`);

// A split on a captured pattern has the terms at its odd places.
const withTerms = (text) => text.split(termPattern).map((piece, i) => (i % 2 ? html("abbr", { title: terms.get(piece) }, piece) : piece));

function explainTerms(root) {
  for (const element of root.querySelectorAll("h1, dd, dd li, .finding p:first-child")) {
    for (const node of [...element.childNodes].filter((child) => child.nodeType === Node.TEXT_NODE)) {
      node.replaceWith(...withTerms(node.data));
    }
  }
}

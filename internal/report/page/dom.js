// Making elements. Text only ever becomes a text node, so nothing from a capture can be markup.

const $ = (id) => document.getElementById(id);

// fill sets attributes, where "style" is an object and "onclick" and its like are listeners.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, value);
    }
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);
const classes = (...names) => names.filter(Boolean).join(" ");
const percent = (fraction) => `${100 * fraction}%`;

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const replace = (element, ...children) => element.replaceChildren(...present(children));
const button = (label, onclick, attributes = {}) => html("button", { type: "button", onclick, ...attributes }, label);

// reveal scrolls a box, and not the page, so that one of its children is in view.
function reveal(box, child) {
  const outer = box.getBoundingClientRect();
  const inner = child.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  }
}

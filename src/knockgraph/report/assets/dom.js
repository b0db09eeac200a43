// Helpers for the page's scripts, which follow the drawing engine's inside a single module.
// Names reach the page only as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/**
 * Makes elements from a tag with any classes, as in "p.note", then attributes if there are any, and
 * then children. A function among the attributes listens for the event of that name.
 */
function elementsIn(namespace) {
  return (selector, ...content) => {
    const [tag, ...classes] = selector.split(".");
    const attributes = content[0]?.constructor === Object ? content.shift() : {};
    const element = document.createElementNS(namespace, tag);
    return filled(element, { class: classes.join(" ") || null, ...attributes }, content);
  };
}

const html = elementsIn("http://www.w3.org/1999/xhtml");
const svg = elementsIn("http://www.w3.org/2000/svg");

/** One of the engine's shapes as an element. */
function fromShape(shape) {
  if (typeof shape === "string") return shape;
  const [tag, attributes, ...children] = shape;
  return svg(tag, attributes, children.map(fromShape));
}

const paragraph = (...children) => html("p", children);
const aside = (...children) => html("p.note", children);
const caveat = (text) => text && html("p.caveat", text);
const subheading = (...children) => html("h4", children);

function signed(value) {
  if (value === null) return "–";
  const size = Math.abs(value);
  const digits = size >= 9.95 ? withCommas(Math.round(size)) : size.toPrecision(2);
  return value === 0 ? "0" : (value > 0 ? "+" : "−") + digits;
}

/** An estimated probability is never shown as certain. */
const chance = (value) => (value > 0.99 ? ">0.99" : value < 0.01 ? "<0.01" : value.toFixed(2));

/** The page's data. Large data are packed, which keeps the file small. */
async function pageData() {
  const data = JSON.parse(byId("graph-data").textContent);
  if (typeof data !== "string") return data;
  const text = atob(data);
  const bytes = new Uint8Array(text.length).map((_, k) => text.charCodeAt(k));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

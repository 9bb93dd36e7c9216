// Builds and updates elements. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function updateNode(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    // Whether a <details> is open is the operator's choice.
    if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  shown.onclick = wanted.onclick;
  updateChildren(shown, [...wanted.childNodes]);
}

function updateChildren(parent, wantedNodes) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const nodes = wantedNodes.map((wanted) => {
    const shown = unused.get(identity(wanted))?.shift();
    if (shown) updateNode(shown, wanted);
    return shown ?? wanted;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    const occupant = parent.childNodes[index] ?? null;
    if (occupant !== node) parent.insertBefore(node, occupant);
  });
}

/**
 * Changes only what differs, so that polling keeps focus and selections. A `data-key` ties an
 * element to its record: a focused button never comes to act on another one.
 */
export function show(parent, ...children) {
  updateChildren(parent, [...html("div", {}, children).childNodes]);
}

/** Offers [value, label] pairs in a <select>, keeping the choice made. */
export function showOptions(select, pairs) {
  const chosen = select.selectedIndex >= 0 ? select.value : null;
  show(select, pairs.map(([value, label]) => html("option", { value, "data-key": value }, label)));
  const index = Math.max(0, pairs.findIndex(([value]) => String(value) === chosen));
  if (select.selectedIndex !== index) select.selectedIndex = index;
}

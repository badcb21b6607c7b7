// Making elements, and bringing the page into line with them. A string is only ever text.

const HANDLERS = ["onclick", "onchange", "onsubmit"];

export const byId = (id) => document.getElementById(id);

/** `h("p.quiet", {title}, ...children)`. Attributes are optional, and falsy children left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name) || name === "style") element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

export const button = (label, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, label);

/** Elements that stay are changed in place, so a redraw keeps focus, scrolling and typing. */
export function fill(parent, ...children) {
  const old = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  const nodes = present(children).map((child, index) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const key = keyOf(fresh, index);
    const kept = old.get(key);
    old.delete(key);
    return kept ? revise(kept, fresh) : fresh;
  });
  old.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A form's handler, given the text of its first field. */
export const submitted = (act) => (event) => {
  event.preventDefault();
  act(event.target.elements[0].value.trim());
};

const present = (children) => children.flat(Infinity).filter(Boolean);

const keyOf = (node, index) => `${node.nodeName} ${node.dataset?.key ?? `#${index}`}`;

function revise(kept, fresh) {
  if (kept instanceof Text) {
    if (kept.data !== fresh.data) kept.data = fresh.data;
    return kept;
  }
  for (const name of new Set([...kept.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "tabindex" || value === kept.getAttribute(name)) continue; // See keyboard.js.
    if (name === "style") kept.style = value ?? ""; // The page's policy bars it as an attribute.
    else if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
  }
  for (const name of HANDLERS) kept[name] = fresh[name];
  fill(kept, [...fresh.childNodes]);
  return kept;
}

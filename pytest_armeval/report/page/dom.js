// The scripts in this folder are joined into one, with this one first.
"use strict";

// As `plain` in text.py, but done here for the little that is looked at.
function visible(text) {
  const unsafe = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu;
  const spelled = (mark) => {
    const code = mark.charCodeAt(0).toString(16).padStart(2, "0");
    if (mark === "\r") return "\\r";
    return (code.length > 2 ? "\\u" : "\\x") + code;
  };
  return String(text).replaceAll("\r\n", "\n").replace(unsafe, spelled);
}

// h("p.note", {title: "x"}, "text"): a tag with classes, optional attributes, and children.
// Everything on the page is built here, and a string only ever becomes a text node.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(node.style, value);
    else if (value !== false) node.setAttribute(key, value === true ? "" : visible(value));
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

function card(name, title, hint, ...content) {
  return h(`section.card.${name}`, h("h2", title), hint && h("p.hint", hint), content);
}

function fold(title, content, open = false) {
  return h("details", { open }, h("summary", title), content);
}

// On a phone each row becomes a list, in which `data-label` names the figures.
function table([heading, ...rows]) {
  const figure = (text, at) => h("td", { "data-label": heading[at + 1] }, text);
  const row = ([name, ...rest]) => h("tr", h("th", { scope: "row" }, name), rest.map(figure));
  return h("table.figures", tableHead(heading), h("tbody", rows.map(row)));
}

function tableHead(headings) {
  const cells = headings.map((heading) => h("th", { scope: "col" }, heading));
  return h("thead", h("tr", cells));
}

function facts(pairs) {
  const entries = pairs.map(([term, value]) => [h("dt", term), h("dd", value)]);
  return h("dl", entries);
}

function badge(text, tone) {
  return h(`span.badge.${tone}`, text);
}

function diffText(text) {
  const line = (each, at, all) => {
    const startsFile = (from) => all[from]?.startsWith("--- ") && all[from + 1]?.startsWith("+++ ");
    if (each.startsWith("diff ") || startsFile(at) || startsFile(at - 1)) return h("span.file", each);
    const kind = { "+": "added", "-": "removed", "@": "hunk" }[each[0]];
    return kind ? h(`span.${kind}`, each) : each;
  };
  return text.split(/(?<=\n)/).map(line);
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

// As `dollars` in tables.py: a small cost keeps two digits.
function amount(value, unit) {
  if (unit !== "usd") return Math.round(value).toLocaleString("en");
  return `$${value && value < 0.1 ? value.toLocaleString("en", { maximumSignificantDigits: 2 }) : value.toFixed(2)}`;
}

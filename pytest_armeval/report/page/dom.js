// The scripts in this folder are joined into one, with this one first. It runs before the trials'
// text has loaded, so that a large page shows at once.
"use strict";

const { report, fields, trials, names, sections, spending, errors, scorecard } = embedded("data");

function embedded(id) {
  return JSON.parse(document.getElementById(id).textContent);
}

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

// Everything on the page is built here, and a string only ever becomes a text node.
function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(node.style, value);
    else if (value !== false) node.setAttribute(key, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

// h("p.note", {title: "x"}, "text"): a tag with classes, optional attributes, and children.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) attributes.class = classes.join(" ");
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function scrolling(label, content) {
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": label }, content);
}

function table(label, [heading, ...rows]) {
  const row = ([name, ...rest]) =>
    h("tr", h("th", { scope: "row" }, name), rest.map((text) => h("td", text)));
  const head = h("thead", h("tr", heading.map((text) => h("th", { scope: "col" }, text))));
  return scrolling(label, h("table.figures", head, h("tbody", rows.map(row))));
}

function facts(pairs) {
  return h("dl", pairs.map(([term, value]) => [h("dt", term), h("dd", value)]));
}

function choice(name, options, chosen, choose) {
  const option = (value) => {
    const input = { type: "radio", name, checked: value === chosen, onchange: () => choose(value) };
    return h("label", h("input", input), h("span", value));
  };
  const group = { role: "radiogroup", "aria-label": name };
  return options.length > 1 && h("div.choice", group, h("span.muted", name), options.map(option));
}

const baseline = report.summaries.find((summary) => summary.baseline)?.arm;
const others = report.arms.map((arm) => arm.name).filter((name) => name !== baseline);
const colour = (arm) => (arm === baseline ? "arm-base" : `arm-${others.indexOf(arm) % 6}`);

function armLabel(arm, text = names[arm]) {
  return h("span.arm", { title: arm }, h(`i.dot.${colour(arm)}`), h("span", text));
}

function tone(verdict) {
  if (!verdict || verdict.startsWith("worse")) return "bad";
  return verdict.startsWith("better") ? "good" : "neutral";
}

function badge({ verdict }) {
  return h(`span.badge.${tone(verdict)}`, verdict?.replace("-", " ") ?? "no verdict");
}


// The review desk. An answer goes to the picked crops, or to the whole group if none is picked.

import { drawCrop } from "./crop.js";

const $ = (selector) => document.querySelector(selector);
const queue = []; // groups; the first is on the desk
const history = []; // what each step took off the desk, for undo
let products = [];
let answered = 0;
let refilling = null;
let sending = Promise.resolve();

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function post(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF": $("meta[name=csrf]").content };
  const reply = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  const result = await reply.json();
  if (!reply.ok) throw new Error(result.error);
  return result;
}

function complain(error) {
  Object.assign($("#trouble"), { hidden: false, textContent: `Not saved: ${error.message}` });
}

function refill(fresh = false) {
  refilling ??= post("/review/next", { fresh })
    .then((reply) => {
      const wasEmpty = !queue.length;
      products = reply.products;
      queue.push(...reply.groups);
      for (const sample of reply.groups.flat()) new Image().src = `/samples/${sample.number}.jpg`;
      refilling = null;
      if (wasEmpty) show();
    })
    .catch((error) => {
      refilling = null;
      complain(error);
    });
}

const nameOf = (key) => products.find((product) => product.key === key)?.name ?? key;
const frameOnDesk = () => (queue[0]?.[0].products ? queue[0][0] : null);

function targets() {
  const picked = queue[0].filter((sample) => sample.picked);
  return picked.length ? picked : [...queue[0]];
}

function likeliest() {
  const votes = new Map();
  for (const sample of targets()) {
    const keys = sample.products?.map((item) => item.name) ?? sample.likeliest;
    keys.forEach((key, rank) => votes.set(key, (votes.get(key) ?? 0) + 4 ** -rank));
  }
  return [...votes.keys()].sort((a, b) => votes.get(b) - votes.get(a)).filter(Boolean).slice(0, 4);
}

const looksLikeBackground = () => targets().every((sample) => sample.background);

function pictureOf(key) {
  return make("img", { src: `/products/${products.find((product) => product.key === key)?.id ?? 0}.jpg`, alt: "" });
}

function choiceButton(key, hotkey, onclick) {
  return make("button", { onclick }, pictureOf(key), make("bdi", {}, nameOf(key)), hotkey ? make("kbd", {}, hotkey) : "");
}

// One tap for the odd crop in a group.
function quickAnswers(sample) {
  const button = (title, content, answer) =>
    make("button", { title, ariaLabel: title, onclick: () => settle([sample], () => answer) }, content);
  const others = sample.likeliest.filter((key) => sample.background || key !== likeliest()[0]).slice(0, 3);
  const pictured = others.map((key) => button(nameOf(key), pictureOf(key), { kind: "product", name: key, box: sample.fixed }));
  const rest = [button("Not a product", "×", { kind: "background" }), button("Unclear", "?", { kind: "unclear" })];
  return make("div", { className: "quick" }, ...pictured, ...rest);
}

function cropFigure(sample) {
  const marks = [{ box: sample.fixed ?? sample.box, className: sample.fixed ? "checked" : "" }];
  const picture = drawCrop(sample, marks, (box) => change(sample, { fixed: box }), () => change(sample, { picked: !sample.picked }));
  const seen = sample.detected ? `${nameOf(sample.detected)} ${Math.round(100 * sample.confidence)}%` : "Not detected";
  const caption = make("figcaption", { className: "muted" }, make("bdi", {}, seen));
  if (sample.possiblyNew) caption.prepend(make("span", { className: "badge warn" }, "new?"), " ");
  const figure = make("figure", { className: sample.picked ? "picked" : "" }, picture, quickAnswers(sample), caption);
  figure.dataset.number = sample.number;
  return figure;
}

function frameFigure(frame) {
  const pick = (wanted) => {
    for (const item of frame.products) item.picked = item === wanted;
    show();
  };
  const add = (box) => {
    frame.products.push({ box, name: "" });
    pick(frame.products.at(-1));
    search();
  };
  const tap = ([x, y]) => pick(frame.products.findLast(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]));
  const marks = frame.products.map((item) => ({ ...item, className: item.picked ? "checked" : "", text: nameOf(item.name) || "?" }));
  return make("figure", { className: "frame" }, drawCrop(frame, marks, add, tap));
}

function change(sample, values) {
  Object.assign(sample, values);
  show();
}

function show() {
  const [group, frame] = [queue[0], frameOnDesk()];
  $("#desk").hidden = !group;
  $("#finished").hidden = Boolean(group || refilling);
  $("#tally").textContent = answered ? `${answered} answered` : "";
  if (!group) return;
  const [keys, count] = [likeliest(), targets().length];
  const guess = looksLikeBackground() ? "not a product" : make("bdi", {}, nameOf(keys[0]) ?? "a product");
  if (frame) $("#question").replaceChildren("Is every product in this frame boxed and named?");
  else $("#question").replaceChildren(count > 1 ? `Are these ${count} ` : "Is this ", guess, "?");
  $("#hint").textContent = frame
    ? "Drag to add a box. Tap one to rename it, or to remove it with N."
    : `${group[0].byTeacher ? "The teacher's" : "The detector's"} suggestion. Tap crops to answer only those; drag to correct a box.`;
  $("#crops").replaceChildren(...(frame ? [frameFigure(frame)] : group.map(cropFigure)));
  $("#choices").replaceChildren(...keys.map((key, index) => choiceButton(key, String(index + 1), () => choose(key))));
}

// The desk moves on at once. Answers are sent in order, and come back if the server refuses them.
function settle(samples, answerFor) {
  const step = { samples, sent: Boolean(answerFor) };
  queue[0] = queue[0].filter((sample) => !samples.includes(sample));
  if (!queue[0].length) queue.shift();
  history.push(step);
  $("#trouble").hidden = true;
  if (answerFor) {
    const answers = samples.map((sample) => ({ number: sample.number, ...answerFor(sample) }));
    answered += samples.length;
    sending = sending.then(() => post("/review/answers", answers)).catch((error) => {
      if (history.includes(step)) putBack(...history.splice(history.indexOf(step), 1));
      complain(error);
    });
  }
  if (queue.length < 3) refill();
  show();
}

function putBack({ samples, sent }) {
  answered -= sent ? samples.length : 0;
  queue.unshift(samples.map((sample) => Object.assign(sample, { picked: false })));
  show();
}

function choose(key) {
  if (!key) return search();
  const frame = frameOnDesk();
  if (frame) return change(frame.products.find((item) => item.picked) ?? {}, { name: key, picked: false });
  settle(targets(), (sample) => ({ kind: "product", name: key, box: sample.fixed }));
}

function search() {
  const [dialog, input] = [$("#search"), $("#search input")];
  input.value = "";
  input.oninput = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const found = products.filter(({ name, sku }) => words.every((word) => `${name} ${sku}`.toLowerCase().includes(word)));
    const starts = ({ name }) => words.filter((word) => ` ${name.toLowerCase()}`.includes(` ${word}`)).length;
    found.sort((a, b) => starts(b) - starts(a));
    // A closed dialog keeps the focus until the next paint, and would swallow a quick next key.
    const take = (key) => () => (document.activeElement.blur(), dialog.close(), choose(key));
    $("#search .choices").replaceChildren(...found.slice(0, 8).map(({ key }, index) => choiceButton(key, index ? "" : "Enter", take(key))));
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation();
    $("#search button")?.click();
  };
  input.oninput();
  dialog.showModal();
}

$("#new form").onsubmit = async ({ target }) => {
  const samples = targets().map((sample) => sample.number);
  try {
    const reply = await post("/review/product", { ...Object.fromEntries(new FormData(target)), samples });
    products = reply.products;
    target.reset();
    choose(reply.key);
  } catch (error) {
    complain(error);
  }
};

const KEYS = {
  Enter() {
    if (frameOnDesk()) settle([frameOnDesk()], ({ products }) => ({ kind: "frame", products }));
    else if (looksLikeBackground()) KEYS.n();
    else choose(likeliest()[0]);
  },
  n() {
    const frame = frameOnDesk();
    if (frame) change(frame, { products: frame.products.filter((item) => !item.picked) });
    else settle(targets(), () => ({ kind: "background" }));
  },
  u: () => settle(frameOnDesk() ? [frameOnDesk()] : targets(), () => ({ kind: "unclear" })),
  s: () => settle(frameOnDesk() ? [frameOnDesk()] : targets()),
  b: () => targets().forEach((sample) => change(sample, { fixed: sample.fixed ?? sample.box })),
  p: () => frameOnDesk() || $("#new").showModal(),
  "/": search,
  z() {
    const step = history.pop();
    if (!step) return;
    const withdrawn = step.samples.map(({ number }) => ({ number, kind: "" }));
    if (step.sent) sending = sending.then(() => post("/review/answers", withdrawn)).catch(complain);
    putBack(step);
  },
};
for (const index of [0, 1, 2, 3]) KEYS[index + 1] = () => likeliest()[index] && choose(likeliest()[index]);

function press(key) {
  if (queue.length || key === "z") KEYS[key]();
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const elsewhere = $("dialog[open]") || (key === "Enter" && event.target.closest("a, button"));
  if (!Object.hasOwn(KEYS, key) || elsewhere || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  press(key);
});
for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = () => (button.blur(), press(button.dataset.key));
}
refill(true);

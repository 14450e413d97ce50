// The page is readable without this script. It adds keyboard shortcuts, and a served page's buttons.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const tasks = () => all(".task");

// Navigation

function unfoldTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
}

function currentTask() {
  const focused = tasks().indexOf(document.activeElement.closest(".task"));
  return focused >= 0 ? focused : tasks().findLastIndex((t) => t.getBoundingClientRect().top < 40);
}

function goTo(task) {
  task?.focus({ preventScroll: true });
  task?.scrollIntoView();
}

function fold(task) {
  const files = task ? all(".file", task) : [];
  const open = files.some((file) => !file.open);
  for (const file of files) file.open = open;
}

const KEYS = {
  j: (at) => goTo(tasks()[at + 1]),
  k: (at) => goTo(tasks()[at - 1]),
  o: (at) => fold(tasks()[at]),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea")) return;
  KEYS[event.key]?.(currentTask());
});
addEventListener("hashchange", unfoldTarget);
unfoldTarget();

// Without failing tests to start with, a check says what went wrong at the end of its output.
function scrollOutputs(within) {
  for (const output of all("[data-from-end]", within)) output.scrollTop = output.scrollHeight;
}
scrollOutputs(document);

// A served page follows the run

const POLL_MS = 500;
const GONE = "The server has gone. Start it again with `braidwork review --serve`.";
const sources = new WeakMap(); // each part's HTML as it was served, before the reader changed it
const partsOf = (page) => [page.querySelector("nav"), ...page.querySelector("main").children];
const idOf = (element) => JSON.parse(element.closest(".task").dataset.id);
let version = null;

// Identifies a control across versions of the page.
function keyOf(element) {
  const owner = element.closest("[id]").id;
  return `${owner} ${element.tagName} ${element.className} ${element.dataset.kind ?? ""}`;
}

function restore(old, fresh) {
  const before = new Map(all("details, input, textarea", old).map((one) => [keyOf(one), one]));
  for (const control of all("details, input, textarea", fresh)) {
    const was = before.get(keyOf(control));
    if (!was) continue;
    if (was.matches("details")) control.open = was.open;
    else Object.assign(control, { value: was.value, checked: was.checked });
    if (was === document.activeElement) {
      control.focus({ preventScroll: true });
      if (was.matches("textarea")) control.setSelectionRange(was.selectionStart, was.selectionEnd);
    }
  }
  if (old === document.activeElement) fresh.focus({ preventScroll: true });
}

// The part with the focus if that is in view, or else the one in the middle of the window.
function beingRead() {
  const parts = all("main > :not(footer)").filter((part) => {
    const { top, bottom } = part.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  });
  const focused = parts.find((part) => part.contains(document.activeElement));
  return focused ?? parts.findLast((part) => part.getBoundingClientRect().top < innerHeight / 2);
}

// Replaces only the parts that have changed, and keeps the reader's place, ticks and drafts.
async function refresh() {
  const html = await (await fetch(location.pathname + location.search)).text();
  const page = new DOMParser().parseFromString(html, "text/html");
  const current = new Map(partsOf(document).map((part) => [part.id, part]));
  const anchor = beingRead();
  const top = anchor?.getBoundingClientRect().top;
  let previous = null;
  for (const fresh of partsOf(page)) {
    const old = current.get(fresh.id);
    current.delete(fresh.id);
    if (old && sources.get(old) === fresh.outerHTML) {
      previous = old;
      continue;
    }
    sources.set(fresh, fresh.outerHTML);
    (old ?? previous).after(fresh);
    if (old) restore(old, fresh);
    old?.remove();
    scrollOutputs(fresh);
    previous = fresh;
  }
  for (const gone of current.values()) gone.remove();
  const moved = scrollY && document.getElementById(anchor?.id)?.getBoundingClientRect().top - top;
  if (moved) scrollBy(0, moved);
  document.body.dataset.head = page.body.dataset.head;
  tell(...said);
  await showChoice();
}

async function follow() {
  try {
    const state = await (await fetch(`state${location.search}`)).json();
    if (state.version !== version) await refresh();
    version = state.version;
    setTimeout(follow, POLL_MS);
  } catch {
    tell(GONE, "red");
  }
}

// Review actions

let confirmed = ""; // names the resolved conflicts that the server has shown
let said = ["", ""];

function tell(message, colour = "") {
  said = [message, colour];
  const notice = document.getElementById("notice");
  const parts = message.split(/`([^`\n]+)`/).map((text, index) => {
    return index % 2 ? Object.assign(document.createElement("code"), { textContent: text }) : text;
  });
  notice.replaceChildren(...parts);
  notice.className = `prose ${colour}`;
}

const send = (path, body) => {
  return fetch(path + location.search, { method: "POST", body: JSON.stringify(body) });
};

// Returns whether the server did it.
async function post(path, body, waiting) {
  for (const button of all("button")) button.disabled = true;
  tell(waiting);
  try {
    const response = await send(path, body);
    const asksAgain = response.status === 428;
    if (asksAgain) confirmed = response.headers.get("Braidwork-Confirm");
    tell(await response.text(), response.ok ? "" : asksAgain ? "yellow" : "red");
    return response.ok;
  } catch {
    tell(GONE, "red");
  } finally {
    for (const button of all("button")) button.disabled = false;
  }
}

function choice() {
  return { head: document.body.dataset.head, without: all(".leave-out:checked").map(idOf) };
}

async function showChoice() {
  if (!document.getElementById("accept")) return;
  const asked = JSON.stringify(choice());
  const response = await send("preview", choice());
  if (!response.ok) return tell(await response.text(), "red");
  const { kept, leftOut, removed } = await response.json();
  if (asked !== JSON.stringify(choice())) return; // a later tick has its own answer coming
  for (const task of tasks()) task.classList.toggle("left-out", leftOut.includes(idOf(task)));
  const names = all(".left-out .leave-out").map(idOf).join(", ");
  const count = `${kept.length} ${kept.length === 1 ? "task" : "tasks"} to accept`;
  const gone = removed.length ? `, taking out ${removed.join(", ")}` : "";
  document.getElementById("choice").textContent = count + (names && `, leaving out ${names}`) + gone;
}

function onClick({ target }) {
  const { question, approved } = target.dataset;
  if (target.id === "accept") {
    const squash = document.getElementById("squash").checked;
    post("accept", { ...choice(), squash, confirmed }, "Accepting. The check may run again.");
  } else if (question) {
    post("answer", { question: Number(question), approved: approved === "yes" }, "Answering.");
  } else if (target.matches(".drop") && confirm(`Drop ${idOf(target)}, and all that need it?`)) {
    post("drop", { task: idOf(target) }, "Dropping it.");
  }
}

async function onSubmit(event) {
  event.preventDefault();
  const card = event.target.closest(".task").id;
  const body = { task: idOf(event.target), comment: event.target.comment.value };
  if (await post("send-back", body, "Sending it.")) {
    document.querySelector(`#${card} form`)?.reset(); // the card may have been replaced meanwhile
  }
}

if ("served" in document.body.dataset) {
  for (const part of partsOf(document)) sources.set(part, part.outerHTML);
  addEventListener("click", onClick);
  addEventListener("submit", onSubmit);
  addEventListener("change", ({ target }) => target.matches(".leave-out") && showChoice());
  follow();
}

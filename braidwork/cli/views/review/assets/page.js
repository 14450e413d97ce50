// The page is readable without this script. It adds keyboard shortcuts, and a served page's buttons.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const tasks = all(".task");
const notice = document.getElementById("notice");

// Navigation

function unfoldTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
}

function currentTask() {
  const focused = tasks.indexOf(document.activeElement.closest(".task"));
  return focused >= 0 ? focused : tasks.findLastIndex((t) => t.getBoundingClientRect().top < 40);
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
  j: (at) => goTo(tasks[at + 1]),
  k: (at) => goTo(tasks[at - 1]),
  o: (at) => fold(tasks[at]),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea")) return;
  KEYS[event.key]?.(currentTask());
});
addEventListener("hashchange", unfoldTarget);
unfoldTarget();

// Without failing tests to start with, a check says what went wrong at the end of its output.
for (const output of all("[data-from-end]")) output.scrollTop = output.scrollHeight;

// Review actions

let confirmed = ""; // names the resolved conflicts that the server has shown

function tell(message, colour = "") {
  notice.textContent = message;
  notice.className = `prose ${colour}`;
}

async function post(path, body, waiting) {
  const buttons = all("button");
  for (const button of buttons) button.disabled = true;
  tell(waiting);
  try {
    const response = await fetch(path + location.search, {
      method: "POST",
      body: JSON.stringify(body),
    });
    const message = await response.text();
    if (response.ok) {
      sessionStorage.setItem("notice", message); // so that it survives the reload
      return location.reload();
    }
    if (response.status === 428) {
      confirmed = response.headers.get("Braidwork-Confirm");
      tell(message, "yellow");
    } else tell(message, "red");
  } catch {
    tell("The server has gone. Start it again with `braidwork review --serve`.", "red");
  }
  for (const button of buttons) button.disabled = false;
}

const idOf = (element) => JSON.parse(element.closest(".task").dataset.id);
const leftOut = () => all(".leave-out:checked").map(idOf);

function showChoice() {
  const needs = new Map(tasks.map((task) => [idOf(task), JSON.parse(task.dataset.needs)]));
  const out = new Set([...leftOut(), ...all("[data-left-out]").map(idOf)]);
  for (const id of out) {
    for (const [other, itsNeeds] of needs) if (itsNeeds.includes(id)) out.add(other);
  }
  for (const task of tasks) task.classList.toggle("left-out", out.has(idOf(task)));
  const names = all(".left-out .leave-out").map(idOf).join(", ");
  document.getElementById("without").textContent = names && `, leaving out ${names}`;
}

async function reloadOnceEnded() {
  try {
    const { running } = await (await fetch(`state${location.search}`)).json();
    if (running) setTimeout(reloadOnceEnded, 1000);
    else location.reload();
  } catch {
    tell("The server has gone. `braidwork status` says how the run stands.", "red");
  }
}

for (const box of all(".leave-out")) box.addEventListener("change", showChoice);

document.getElementById("accept")?.addEventListener("click", () => {
  const { head } = document.body.dataset;
  const squash = document.getElementById("squash").checked;
  const body = { head, without: leftOut(), squash, confirmed };
  post("accept", body, "Accepting. The check may run again.");
});

for (const form of all(".send-back form")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    post("send-back", { task: idOf(form), comment: form.comment.value }, "Sending it back.");
  });
}

if (location.protocol === "http:") {
  tell(sessionStorage.getItem("notice") ?? "");
  sessionStorage.removeItem("notice");
}
if ("watch" in document.body.dataset) reloadOnceEnded();

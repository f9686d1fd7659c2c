// Every page works without this. It keeps some of them fresh, and asks before what can't be undone.
"use strict";

// An action's feedback is shown only once, so its id is taken out of the address.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.confirm) {
    const reason = prompt(form.dataset.confirm);
    if (reason === null) event.preventDefault();
    else form.elements.reason.value = reason;
  }
});

// The forms that choose what a page shows act as one: each also sends what has been typed into the others.
// Addresses are for sharing, so they leave out what is empty.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const form of document.forms) {
    if (form.method !== "get") continue;
    for (const field of form.elements) if (field.name && field.type !== "hidden") formData.set(field.name, field.value);
  }
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

// Dates win over a period, so choosing a period clears them.
const filter = document.getElementById("filter");
filter?.elements.period.addEventListener("change", () => {
  filter.elements.from.value = filter.elements.to.value = "";
});

function closePopups(except) {
  for (const popup of document.querySelectorAll("details.define[open], details.dates[open]")) {
    if (!popup.contains(except)) popup.open = false;
  }
}
document.addEventListener("click", (event) => closePopups(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closePopups(null));

// A part that was replaced between a press and its release would lose the click.
let pressing = false;
document.addEventListener("pointerdown", (event) => (pressing = event.button === 0 && !event.target.closest("select")));
for (const type of ["pointerup", "pointercancel", "contextmenu"]) document.addEventListener(type, () => (pressing = false));

let typed = false;
document.addEventListener("input", ({ target }) => (typed ||= target.form?.method === "post"));

function hasSelection(part) {
  const selection = getSelection();
  return !selection.isCollapsed && part.contains(selection.anchorNode);
}

const focusable = "a, button, summary, [tabindex]";
const identity = (element) => element.closest("form")?.innerHTML ?? element.getAttribute("href") ?? element.tagName;

// replace keeps the scroll of a table and the keyboard's place. If what had the
// focus has gone, its table takes it and no neighbour does: Enter must not press another replica's button.
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = part.querySelector(".scroll")?.scrollLeft;
  part.replaceWith(fresh);
  if (scrolled) fresh.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (focused) {
    const heir = [...fresh.querySelectorAll(focusable)].find((element) => identity(element) === focused);
    (heir ?? fresh.querySelector(".scroll"))?.focus({ preventScroll: true });
  }
}

// refresh returns the state to show, which is Live only if the whole page is up to date.
async function refresh() {
  const response = await fetch(address, { headers: { "X-Sluice-Refresh": "true" }, signal: AbortSignal.timeout(30_000) });
  if (response.redirected) {
    if (!typed) location.reload(); // what has been typed is kept through signing in only if it is sent
    return "Signed out";
  }
  if (!response.ok) return "Not connected";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // The forms stay those of this page, so that a table whose rows are the same is seen to be the same.
  const once = document.querySelector("input[name=once]")?.value;
  if (once) for (const field of page.querySelectorAll("input[name=once]")) field.value = once;
  let state = "Live";
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const part = document.getElementById(fresh.id);
    if (part?.querySelector("details[open]")) fresh.querySelector("details")?.setAttribute("open", "");
    if (!part || part.isEqualNode(fresh)) continue;
    if (pressing || hasSelection(part)) state = "Paused while you select";
    else replace(part, fresh);
  }
  return state;
}

const live = document.getElementById("live");
if (live) {
  let paused = false;
  const show = (state) => (live.dataset.state = live.textContent = state);
  live.hidden = false;
  live.title = "Pause or resume updates";
  live.addEventListener("click", () => show((paused = !paused) ? "Paused" : "Live"));
  const every = Number(document.body.dataset.refresh);
  const turn = async () => {
    if (!paused && !document.hidden) {
      const state = await refresh().catch(() => "Not connected");
      if (!paused) show(state);
    }
    setTimeout(turn, every);
  };
  setTimeout(turn, every);
}

// This file only adds convenience: every page and form works without this file.

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const panes = $(".panes");

// Times

const skew = ($("[data-now]")?.dataset.now ?? Date.now() / 1000) - Date.now() / 1000;

function spoken(seconds) {
  if (seconds < 60) return `${Math.max(Math.floor(seconds), 0)}s`;
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  const parts = days ? [[days, "d"], [hours, "h"]] : [[hours, "h"], [minutes, "m"]];
  return parts.filter(([count]) => count).map((part) => part.join("")).join(" ");
}

const formats = {};

function showTimes() {
  const now = new Date();
  for (const time of $$("time[data-style]")) {
    const at = new Date(time.dateTime);
    const options = {
      timeStyle: time.dataset.style === "seconds" ? "medium" : "short",
      dateStyle: at.toDateString() === now.toDateString() ? undefined : "medium",
    };
    time.title = time.textContent;
    time.textContent = (formats[Object.values(options)] ??= new Intl.DateTimeFormat(undefined, options)).format(at);
    delete time.dataset.style;
  }
  for (const time of $$("time[data-deadline]")) {
    const rest = time.dataset.deadline - now / 1000 - skew;
    if (time.textContent !== spoken(rest)) time.textContent = spoken(rest);
    time.classList.toggle("soon", rest < 300);
  }
}

showTimes();
setInterval(showTimes, 1000);

// Keys

const keyed = $("#keyed");
keyed.checked = localStorage.getItem("sayso-keys") !== "off";
document.body.classList.toggle("keyed", keyed.checked);
keyed.addEventListener("change", () => {
  localStorage.setItem("sayso-keys", keyed.checked ? "on" : "off");
  document.body.classList.toggle("keyed", keyed.checked);
});

const openRow = () => $(".row:has(> [aria-current])");

function move(step) {
  const rows = $$(".row").filter((row) => row === openRow() || !row.matches(".gone"));
  const row = rows[rows.indexOf(openRow()) + step];
  (row ? $("a", row) : step > 0 ? $(".more a") : null)?.click();
}

function press(key) {
  const control = $(`[data-key="${CSS.escape(key)}"]:not(:disabled, [aria-disabled])`);
  // A key that would decide at once only moves to its button. Enter does the rest.
  if (control?.matches("input, button:not([popovertarget])")) control.focus({ focusVisible: true });
  else control?.click();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing) return;
  if (key === "Enter" && event.repeat && target.closest("form[method=post]")) return event.preventDefault();
  if (key === "Enter" && !event.shiftKey && target.matches("textarea[data-sends]") && matchMedia("(hover: hover)").matches) {
    event.preventDefault();
    return $("button:not([type=button])", target.form).click();
  }
  if (key === "Escape" && !$(":popover-open")) return target.blur();
  const typing = target.matches("textarea, select, input:not([type=checkbox])");
  if (typing || !keyed.checked || event.ctrlKey || event.metaKey || event.altKey || $(":popover-open")) return;
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "x") $(".pick input", openRow() ?? document.head)?.click();
  else if (key.length === 1 && key !== " ") press(key);
  else return;
  event.preventDefault();
});

// The second half of a double click must not decide the card that follows the first.
if ($(".toast")) {
  const shownAt = performance.now();
  $(".choices")?.addEventListener("click", (event) => {
    if (event.detail && performance.now() - shownAt < 500) event.preventDefault();
  });
  const address = new URL(location);
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

// On a phone the places are one row that scrolls.
const [nav, place] = [$(".side nav"), $("#places [aria-current]")];
if (place) nav.scrollLeft = place.offsetLeft + place.offsetWidth + 40 - nav.clientWidth;

// The list keeps its place and its selection from card to card.

const rows = $(".rows");
if (rows) {
  const { list, top, picked } = JSON.parse(sessionStorage.getItem("sayso-list")) ?? {};
  if (list === rows.dataset.list) {
    rows.scrollTop = top;
    for (const box of $$(".pick input")) box.checked = picked.includes(box.value);
  }
  if (rows.scrollHeight > rows.clientHeight && openRow()) {
    const { offsetTop, offsetHeight } = openRow();
    rows.scrollTop = Math.min(Math.max(rows.scrollTop, offsetTop + offsetHeight * 2 - rows.clientHeight), offsetTop);
  }
  rows.addEventListener("click", ({ target }) => {
    if (target.id === "pick-all") for (const box of $$(".row:not(.gone) .pick input")) box.checked = true;
  });
  addEventListener("pagehide", () => {
    const picked = $$(".pick :checked").map((box) => box.value);
    sessionStorage.setItem("sayso-list", JSON.stringify({ list: rows.dataset.list, top: rows.scrollTop, picked }));
  });
}

// Live updates

async function fetched(address, options) {
  const reply = await fetch(address, { ...options, redirect: "error" });
  if (reply.status >= 500) throw new Error(reply.statusText);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function swap(id, fresh) {
  const [old, next] = [document.getElementById(id), fresh.getElementById(id)];
  if (old && next && !old.contains(document.activeElement)) old.replaceWith(next);
}

// A touch screen has no hover to say that a tap is coming, so its list always counts as in use.
const inUse = (part) => !matchMedia("(hover: hover)").matches || part.matches(":hover, :focus-within, :has(:checked)");

function updateList(fresh) {
  const next = $(".rows", fresh);
  const list = $("ul", rows);
  const arrived = new Map($$(".row", next).map((row) => [row.id, row]));
  const [open, before] = [openRow(), $$(".row", list)];
  // Rows missing from the end of a full page may only have been pushed on to the next.
  const sure = $(".more", next) ? before.findLastIndex((row) => arrived.has(row.id)) : before.length;
  before.forEach((row, place) => row.classList.toggle("gone", !arrived.has(row.id) && place < sure));
  if (!inUse(rows) || !before.length) {
    rows.replaceChildren(...next.children);
    if (open && !arrived.has(open.id)) $("ul", rows).insertBefore(open, $$(".row", rows)[before.indexOf(open)] ?? null);
    $("#refresh").hidden = true;
    return;
  }
  // No row moves or changes its height: one that has left is struck out, and a new one goes last.
  for (const row of before) {
    const same = arrived.get(row.id);
    if (same) $(".row-facts", row).replaceWith($(".row-facts", same));
    arrived.delete(row.id);
  }
  if (before.length < 200) list.append(...arrived.values());
  if (arrived.size || $(".gone", list)) $("#refresh").hidden = false;
}

async function updateOpinion(card, state) {
  if (state.dataset.lead === $("#opinion").dataset.lead || $("#news").children.length) return;
  const fresh = await fetched(card.dataset.address);
  // An opinion of edited arguments must not join a card that shows the old ones.
  if ($(".card", fresh)?.dataset.version !== card.dataset.version) return;
  const [old, next] = [$("#opinion"), $("#opinion", fresh)];
  old.replaceChildren(...next.children);
  old.dataset.lead = next.dataset.lead;
  swap("signals", fresh);
}

async function updateCard(fresh) {
  const [card, state] = [$(".card"), $("#state", fresh)];
  if (!card || !state) return;
  if (card.dataset.open === "false") {
    if (state.dataset.stamp === card.dataset.stamp || $(":popover-open, .problem")) return;
    const next = $(".card", await fetched(card.dataset.address));
    // A card is never swapped by itself for one with buttons, which could catch a stray click.
    if (next.dataset.open === "false") return card.replaceWith(next);
  }
  swap("standing", fresh);
  if (state.dataset.version === card.dataset.version) return updateOpinion(card, state);
  $("#news").replaceChildren(...state.children);
  card.dataset.version = state.dataset.version;
  for (const control of $$(":is(.choices, .opinion) :is(button, .button)", card)) {
    if (control.matches("button")) control.disabled = true;
    else control.setAttribute("aria-disabled", "true");
  }
}

let [updating, stale, failures] = [false, false, 0];

async function update() {
  stale = true;
  if (updating) return;
  updating = true;
  while (stale) {
    stale = false;
    try {
      const fresh = await fetched(panes.dataset.updates);
      showCount($("#places", fresh).dataset.waiting);
      if (!inUse($(".side"))) ["places", "banners"].forEach((id) => swap(id, fresh));
      updateList(fresh);
      await updateCard(fresh);
      showTimes();
      failures = 0;
    } catch {
      failures += 1;
    }
    $("#offline").hidden = failures < 2;
    await new Promise((done) => setTimeout(done, 500));
  }
  updating = false;
}

const title = document.title;
const showCount = (count) => (document.title = count ? `(${count}) ${title}` : title);
let stream;

// Browsers allow a site only a few connections, so a tab that is out of sight gives up its stream.
function listen() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(panes.dataset.live);
  for (const type of ["change", "reset", "error"]) stream.addEventListener(type, update);
}

showCount($("#places").dataset.waiting);
if (panes) {
  // Someone who is paging through cards needs no stream on each.
  setTimeout(listen, 400);
  document.addEventListener("visibilitychange", listen);
  setInterval(() => (stream?.readyState === EventSource.CLOSED && !document.hidden ? listen() : update()), 10_000);
}

// An edit shows its differences as it is typed.

const editor = $("#editor");
let typed = 0;
editor?.addEventListener("input", async () => {
  const mine = ++typed;
  await new Promise((done) => setTimeout(done, 150));
  if (mine !== typed) return;
  const body = new URLSearchParams(new FormData(editor));
  body.delete("reviewed");
  const fresh = await fetched(editor.action, { method: "POST", body }).catch(() => null);
  if (!fresh || mine !== typed) return;
  swap("changes", fresh);
  swap("send", fresh);
});

// Keep a page true while it is open: its list, its card, and whether the server answers.

import { showDrafts } from "./drafts.js";
import { $, $$, SignedOut, fetched, openRow, swap } from "./page.js";
import { swapped } from "./taps.js";
import { showTimes } from "./times.js";

const [watched, rows] = [$("[data-updates]"), $(".rows")];

// A touch screen has no hover to say that a tap is coming, so its list always counts as in use.
const inUse = (part) => !matchMedia("(hover: hover)").matches || part.matches(":hover, :focus-within, :has(:checked)");

function updateList(fresh) {
  const next = $(".rows", fresh);
  const list = $("ul", rows);
  const arrived = new Map($$(".row", next).map((row) => [row.id, row]));
  const [open, before] = [openRow(), $$(".row", list)];
  // Rows missing from the end of a full page may only have been pushed on to the next.
  const sure = $(".more", next) ? before.findLastIndex((row) => arrived.has(row.id)) : before.length;
  // Those after an agent's last listed row may only have been folded.
  const lastOf = (agent) => before.findLastIndex((row) => row.dataset.agent === agent && arrived.has(row.id));
  const folds = new Map($$(".folded", next).map((fold) => [fold.dataset.agent, fold.previousElementSibling.id]));
  const foldAt = (agent) => {
    const place = before.findIndex((row) => row.id === folds.get(agent));
    return place < 0 ? lastOf(agent) : place;
  };
  const isSure = ({ dataset: { agent } }, place) => place < sure && (!folds.has(agent) || place < foldAt(agent));
  before.forEach((row, place) => row.classList.toggle("gone", !arrived.has(row.id) && isSure(row, place)));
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

function replace(part, next) {
  part.replaceWith(next);
  swapped();
}

function updateReturned(next) {
  if (next.innerHTML === $("#returned").innerHTML) return;
  replace($("#returned"), next);
  // It may say that the edit was approved.
  $(".toast")?.remove();
}

async function loadCard(address) {
  const fresh = await fetched(address);
  watched.dataset.updates = $("[data-updates]", fresh).dataset.updates;
  replace($(".pane"), $(".pane", fresh));
  showDrafts();
  stale = true;
}

// Nothing is swapped that the reviewer may be deciding on. It says what happened instead.
function outdate(part, news) {
  $("#news").replaceChildren(...news);
  for (const control of $$(".choices :is(button, .button), [data-needs-fresh]", part)) {
    if (control.matches("button")) control.disabled = true;
    else if (!control.matches(".quiet")) control.setAttribute("aria-disabled", "true");
  }
  showDrafts();
  part.dispatchEvent(new Event("outdated"));
}

async function updateOpinion(card, state) {
  const old = $("#opinion");
  if (!old || state.dataset.lead === old.dataset.lead || $("#news").children.length) return;
  const fresh = await fetched(card.dataset.address);
  // An opinion of edited arguments must not join a card that shows the old ones.
  if ($(".card", fresh)?.dataset.version !== card.dataset.version) return;
  const next = $("#opinion", fresh);
  old.replaceChildren(...next.children);
  old.dataset.lead = next.dataset.lead;
  swap("signals", fresh);
}

async function updateCard(fresh) {
  const [card, state] = [$("[data-version]"), $("#state", fresh)];
  if (!card) return rows && $(".row:not(.gone)") && loadCard(location.href);
  if (!state) return;
  if (card.dataset.open === "false" && !$(":popover-open, .problem")) {
    return state.dataset.stamp === card.dataset.stamp || loadCard(card.dataset.address);
  }
  swap("standing", fresh);
  if (state.dataset.version === card.dataset.version) return updateOpinion(card, state);
  card.dataset.version = state.dataset.version;
  outdate(card, state.children);
}

// A page with no card is fetched whole, and its stamp says whether it has changed.
function updatePage(fresh) {
  const [page, next] = [$("#content"), $("#content", fresh)];
  const stampOf = (part) => $("[data-updates]", part)?.dataset.stamp;
  if (!stampOf(next) || stampOf(next) === stampOf(page)) return;
  if ($(":popover-open, details[open]", page) || $(".go", next) || !getSelection().isCollapsed) {
    return outdate(page, [$("#changed").content.cloneNode(true)]);
  }
  replace(page, next);
}

let [updating, stale, failures] = [false, false, 0];

async function update() {
  stale = true;
  if (updating) return;
  updating = true;
  while (stale) {
    stale = false;
    let isSignedOut = false;
    try {
      const fresh = await fetched(watched.dataset.updates);
      showCount($("#places", fresh).dataset.waiting);
      if (!inUse($(".side"))) ["places", "banners"].forEach((id) => swap(id, fresh));
      if (rows) updateList(fresh);
      if (rows) updateReturned($("#returned", fresh));
      if (watched.dataset.stamp) updatePage(fresh);
      else await updateCard(fresh);
      showTimes();
      failures = 0;
    } catch (error) {
      isSignedOut = error instanceof SignedOut;
      // One failure may be a restart, so it is tried again at once.
      stale ||= ++failures === 1;
    }
    $("#signed-out").hidden = !isSignedOut;
    $("#offline").hidden = isSignedOut || failures < 2;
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
  stream = new EventSource(document.body.dataset.live);
  for (const type of ["change", "reset", "error"]) stream.addEventListener(type, update);
}

showCount($("#places").dataset.waiting);
if (watched) {
  // Someone who is paging through cards needs no stream on each.
  setTimeout(listen, 400);
  document.addEventListener("visibilitychange", listen);
  setInterval(() => (stream?.readyState === EventSource.CLOSED && !document.hidden ? listen() : update()), 10_000);
}

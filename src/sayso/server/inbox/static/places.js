// What carries over from page to page: the list's place and selection, and which cards were opened.

import { $, $$, openRow, recall, remember } from "./page.js";

// What a page says once must not be said again after a reload.
const address = new URL(location);
if (["done", "said"].some((name) => address.searchParams.has(name))) {
  for (const name of ["done", "said"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

// On a phone the places are one row that scrolls.
const [nav, place] = [$(".side nav"), $("#places [aria-current]")];
if (place) nav.scrollLeft = place.offsetLeft + place.offsetWidth + 40 - nav.clientWidth;

const rows = $(".rows");
if (rows) {
  const { list, top, picked } = recall("list") ?? {};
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
    remember("list", { list: rows.dataset.list, top: rows.scrollTop, picked });
  });
}

// A decision leads to the most urgent card that the reviewer has not opened and passed over.
const opened = new Set(recall("opened"));
addEventListener("pagehide", () => {
  if ($(".card")?.offsetParent) remember("opened", [...opened.add($(".card").dataset.opened)].slice(-100));
});
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.closest(".pane")) formData.set("opened", [...opened].join(" "));
});

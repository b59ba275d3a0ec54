// An edit shows its differences and its faults as it is typed.

import { $, $$, fetched } from "./page.js";

const editor = $("#editor");
let typed = 0;

function markFaults(fresh) {
  for (const fault of $$(".fault", editor)) fault.remove();
  for (const field of $$("[aria-invalid]", editor)) field.removeAttribute("aria-invalid");
  for (const fault of $$(".fault", fresh)) {
    const key = fault.parentElement.dataset.field;
    $(`[data-field="${key}"]`, editor)?.append(fault);
    editor.elements[key]?.setAttribute("aria-invalid", "true");
  }
}

async function look() {
  const mine = ++typed;
  await new Promise((done) => setTimeout(done, 150));
  if (mine !== typed) return;
  const body = new URLSearchParams(new FormData(editor));
  body.delete("reviewed");
  const fresh = await fetched(editor.action, { method: "POST", body }).catch(() => null);
  if (mine !== typed || !fresh || !$("#editor", fresh)) return;
  markFaults(fresh);
  // The reply says all that the news would.
  $("#news").replaceChildren();
  for (const id of ["#changes", "#send"]) {
    const [old, next] = [$(id), $(id, fresh)];
    if (!old.contains(document.activeElement) || $(":disabled", old)) old.replaceWith(next);
  }
}

for (const type of ["input", "outdated"]) editor?.addEventListener(type, look);
if (editor && "restored" in editor.dataset) look();

// Keep what is typed into a form marked `data-draft` until it has been acted on.
// Drafts stay in this tab, and go at sign-out. No such form holds a password or a secret argument.

import { $, $$, recall, remember } from "./page.js";

const KEPT = 20;
const me = document.body.dataset.me;
const done = new URLSearchParams(location.search).get("done");
let drafts = recall("drafts") ?? [];

const addressOf = (form) => new URL(form.getAttribute("action"), location).pathname;
const isOf = (form) => (draft) => draft.address === addressOf(form) && draft.start === form.dataset.start;

function keep(wanted) {
  drafts = drafts.filter(wanted).slice(-KEPT);
  remember("drafts", drafts);
}

function noteField(field) {
  const { form, name, value } = field;
  const draft = drafts.find(isOf(form)) ?? { me, about: form.dataset.draft, address: addressOf(form), start: form.dataset.start, fields: {} };
  const label = [...(field.labels[0]?.childNodes ?? [])].map((node) => (node.firstChild ?? node).textContent.trim()).find(Boolean);
  const isTick = field.type === "checkbox" || field.type === "radio";
  const words = isTick ? field.checked && label : value.trim() && `${label}: ${field.selectedOptions?.[0].text ?? value}`;
  draft.fields[name] = { value: field.type === "checkbox" ? field.checked : value, words };
  drafts = [...drafts.filter((other) => other !== draft), draft];
  keep(() => true);
}

function fill(form, { fields }) {
  for (const [name, { value }] of Object.entries(fields)) {
    const field = form.elements[name];
    if (!field) continue;
    field[field.type === "checkbox" ? "checked" : "value"] = value;
    for (let part = field.closest?.("details"); part; part = part.parentElement.closest("details")) part.open = true;
  }
  form.dataset.restored = "";
}

// A card lists its drafts, since their forms are out of sight or gone.
export function showDrafts() {
  const unseen = new Set(drafts.filter(({ about }) => about === ($(".card")?.dataset.id ?? $("#editor")?.dataset.draft)));
  for (const form of $$("[data-draft]")) {
    const draft = drafts.find(isOf(form));
    if (draft && !("restored" in form.dataset)) fill(form, draft);
    if (!form.closest("[popover]")) unseen.delete(draft);
  }
  $(".unsent")?.remove();
  const lines = [...unseen].flatMap(({ fields }) => Object.values(fields).map(({ words }) => words).filter(Boolean));
  if (!lines.length || $(".problem")) return;
  const notice = $("#unsent").content.firstElementChild.cloneNode(true);
  $("button", notice).before(...lines.map((textContent) => Object.assign(document.createElement("p"), { className: "text", textContent })));
  $("button", notice).addEventListener("click", () => {
    keep((draft) => !unseen.has(draft));
    for (const form of $$("[popover] [data-draft]")) form.reset();
    notice.remove();
  });
  $(".sheet > header").append(notice);
}

document.addEventListener("input", ({ target }) => {
  if (!target.form?.dataset.draft) return;
  target.form.dataset.restored = "";
  noteField(target);
});
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-discards]")) keep((draft) => !isOf(target.closest("form"))(draft));
});
$("form.account").addEventListener("submit", () => keep(() => false));

keep((draft) => draft.me === me && draft.about !== done);
showDrafts();

// Shortcuts. Letters, Space and Enter all occur in prose, so none of them decides: Ctrl+Enter does.

import { $, $$, openRow, sends } from "./page.js";

const QUIET = 1500;
const MODIFIERS = ["Shift", "Control", "Alt", "Meta", "CapsLock"];
const DECIDES = ".go, .stop, .danger, .choices button";

const keyed = $("#keyed");
keyed.checked = localStorage.getItem("sayso-keys") !== "off";
document.body.classList.toggle("keyed", keyed.checked);
keyed.addEventListener("change", () => {
  localStorage.setItem("sayso-keys", keyed.checked ? "on" : "off");
  document.body.classList.toggle("keyed", keyed.checked);
});

let proseUntil = 0;
// Whether the focus is where Tab put it, with no text typed and no click since.
let isAimed = true;

const hint = Object.assign(document.createElement("span"), { id: "confirm", role: "alert", textContent: "Press Ctrl+Enter to confirm" });

function arm(button) {
  $(".armed")?.classList.remove("armed");
  button?.classList.add("armed");
  if (button) (button.closest(".choices") ?? button.form).append(hint);
  else hint.remove();
}

function move(step) {
  const rows = $$(".row").filter((row) => row === openRow() || !row.matches(".gone"));
  const row = rows[rows.indexOf(openRow()) + step];
  (row ? $("a", row) : step > 0 ? $(".more a") : null)?.click();
}

// False if the key means nothing here.
function shortcut(key) {
  const marked = $$(`[data-key="${CSS.escape(key)}"]:not(:disabled, [aria-disabled])`);
  const control = marked.find((one) => one.getClientRects().length);
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "x") $(".pick input", openRow() ?? document.head)?.click();
  else if (!control) return false;
  else if (sends(control)) arm(control);
  else if (control.matches("input")) control.focus();
  else control.click();
  return true;
}

const buttonsOf = (form) => $$("button", form ?? document.head).filter((one) => sends(one) && !one.hidden);

// The armed button, or the only one of the form that is being filled in.
function confirmed(target) {
  const isField = target.matches("input, textarea, select");
  const buttons = buttonsOf($(":popover-open form:only-child") ?? (isField ? target.form : null));
  return $(".armed") ?? (buttons.length === 1 ? buttons[0] : null);
}

// Whether the browser's own answer to this key would send a form that the reviewer did not aim at.
function isSlip({ key, target, repeat }) {
  if (sends(target)) return (key === "Enter" || key === " ") && (repeat || !isAimed);
  return key === "Enter" && target.matches("input, select") && buttonsOf(target.form).some((one) => one.matches(DECIDES));
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing || !key || MODIFIERS.includes(key)) return;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    const button = confirmed(target);
    if (!button) return;
    event.preventDefault();
    return event.repeat || button.click();
  }
  if (isSlip(event)) event.preventDefault();
  const isText = [...key].length === 1;
  if (key === "Tab" || (isText && key !== " ")) isAimed = key === "Tab";
  // A habit of pressing Enter loses nothing, and the hint stays.
  if (key !== "Enter") arm(null);
  if (key === "Escape") {
    proseUntil = 0;
    if (!$(":popover-open")) target.blur();
  }
  const isTyping = target.matches("textarea, select, input:not([type=checkbox])");
  if (!isText || isTyping || !keyed.checked || event.ctrlKey || event.metaKey || event.altKey || $(":popover-open")) return;
  // A key that means nothing begins a sentence, and the rest of that is no shortcut either.
  const isProse = performance.now() < proseUntil;
  if (!isProse && shortcut(key)) event.preventDefault();
  else if (isProse || key !== " ") proseUntil = performance.now() + QUIET;
});

document.addEventListener("pointerdown", () => {
  [proseUntil, isAimed] = [0, false];
  arm(null);
});

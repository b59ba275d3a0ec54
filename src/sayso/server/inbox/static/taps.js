// One tap sends one form, and only the form that was on the screen when the finger came down.

import { recall, remember, sends } from "./page.js";

const MOMENT = 500;
const FINGER = 40;
let [shownAt, swappedAt, tapped] = [performance.now(), -Infinity, null];

// Buttons have appeared by themselves, perhaps under a finger that was on its way.
export const swapped = () => (swappedAt = performance.now());

// The second half of a double tap lands on whatever the first half brought up, on any page.
function isStray({ clientX, clientY }, button) {
  const [now, last] = [performance.now(), recall("tap")];
  const isNear = last && Math.hypot(clientX - last.x, clientY - last.y) < FINGER;
  return now - swappedAt < MOMENT || (isNear && button !== tapped && now - shownAt < MOMENT);
}

document.addEventListener("click", (event) => {
  if (!event.detail) return;
  const button = event.target.closest("button");
  if (sends(button) && isStray(event, button)) return event.preventDefault();
  remember("tap", { x: event.clientX, y: event.clientY });
  [shownAt, tapped] = [performance.now(), button];
});
for (const type of ["keydown", "input"]) document.addEventListener(type, () => remember("tap", null));

// Sending a form again would throw away the first reply, which may show a token only once.
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (performance.now() - sentAt < 10 * MOMENT) event.preventDefault();
  else sentAt = performance.now();
});
addEventListener("pageshow", ({ persisted }) => persisted && (sentAt = -Infinity));

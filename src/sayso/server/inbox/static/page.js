// What the other scripts share.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const openRow = () => $(".row:has(> [aria-current])");

// A button that changes something on the server at once.
export const sends = (control) => control?.type === "submit" && control.form?.method === "post";

// These last as long as the tab.
export const recall = (name) => JSON.parse(sessionStorage.getItem(`sayso-${name}`));
export const remember = (name, value) => sessionStorage.setItem(`sayso-${name}`, JSON.stringify(value));

export class SignedOut extends Error {}

export async function fetched(address, options) {
  const reply = await fetch(address, { ...options, redirect: "manual" });
  if (reply.type === "opaqueredirect") throw new SignedOut();
  if (reply.status >= 500) throw new Error(reply.statusText);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

export function swap(id, fresh) {
  const [old, next] = [document.getElementById(id), fresh.getElementById(id)];
  if (old && next && !old.contains(document.activeElement)) old.replaceWith(next);
}

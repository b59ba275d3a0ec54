// An edit shows its differences as it is typed.

import { $, fetched, swap } from "./page.js";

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

// Times in the reader's own zone, and deadlines that count down.

import { $, $$ } from "./page.js";

const skew = ($("[data-now]")?.dataset.now ?? Date.now() / 1000) - Date.now() / 1000;

function spoken(seconds) {
  if (seconds < 60) return `${Math.max(Math.floor(seconds), 0)}s`;
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  const parts = days ? [[days, "d"], [hours, "h"]] : [[hours, "h"], [minutes, "m"]];
  return parts.filter(([count]) => count).map((part) => part.join("")).join(" ");
}

const formats = {};

export function showTimes() {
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

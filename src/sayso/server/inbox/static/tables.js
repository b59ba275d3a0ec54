// A table that is wider than its place is folded: each row wraps, and each cell shows its heading.
// It needs nothing of a table's markup but a row of headings, so no page can forget it.

const widths = new WeakMap();

function label(table) {
  const headings = [...(table.tHead?.rows[0]?.cells ?? [])].map((cell) => cell.textContent.trim());
  for (const row of table.rows) {
    let column = 0;
    for (const cell of row.cells) {
      if (cell.colSpan === 1 && headings[column]) cell.dataset.label = headings[column];
      column += cell.colSpan;
    }
  }
}

// All are measured between two rounds of changes, so that the page is laid out once.
function fit(tables) {
  for (const table of tables) table.classList.remove("folded");
  const wide = tables.filter(({ offsetWidth, parentElement }) => offsetWidth > parentElement.clientWidth + 1);
  for (const table of tables) widths.set(table, table.parentElement.clientWidth);
  for (const table of wide) {
    label(table);
    table.classList.add("folded");
  }
}

// A table in a closed <details> has no width until that is opened.
const places = new ResizeObserver(() => requestAnimationFrame(refit));

function refit() {
  const tables = [...document.querySelectorAll("table")];
  for (const table of tables) if (!widths.has(table)) places.observe(table.parentElement);
  fit(tables.filter((table) => widths.get(table) !== table.parentElement.clientWidth));
}

new MutationObserver(refit).observe(document.body, { childList: true, subtree: true });
refit();

// Sorts and filters the table of symbols and horizons.
function sortKey(cell) {
  if (cell.cellIndex === 0) return cell.textContent;
  return Number(cell.dataset.order ?? cell.textContent.replace(/[,%≈?]/g, "")); // NaN for a dash
}

function sortBy(heading) {
  const body = one("#table tbody"), column = heading.cellIndex;
  const rising = heading.ariaSort ? heading.ariaSort === "descending" : "rising" in heading.dataset;
  for (const each of all("#table th")) each.ariaSort = null;
  heading.ariaSort = rising ? "ascending" : "descending";
  const compare = column === 0 ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
  const keyed = [...body.rows].map((row) => [sortKey(row.cells[column]), row]);
  keyed.sort(([a], [b]) => Number.isNaN(a) - Number.isNaN(b) || (rising ? compare(a, b) : compare(b, a)) || 0);
  body.replaceChildren(...keyed.map(([, row]) => row));
}

function filter() {
  const [name, horizon, verdict] = ["#name", "#horizon", "#verdict"].map((id) => one(id).value);
  const rows = all("#table tbody tr");
  for (const row of rows) {
    const [symbolCell, horizonCell, verdictCell] = row.cells;
    row.hidden = !(
      symbolCell.textContent.toLowerCase().includes(name.trim().toLowerCase()) &&
      ["", horizonCell.textContent].includes(horizon) && ["", verdictCell.textContent].includes(verdict)
    );
  }
  const shown = rows.filter((row) => !row.hidden).length;
  one("#matches").textContent = shown === rows.length ? "" : `${count(shown)} of ${count(rows.length)} rows match.`;
}

if (one("#table")) {
  for (const heading of all("#table th")) heading.onclick = () => sortBy(heading);
  one("#filters").oninput = filter;
  one("#table tbody").onclick = (event) => {
    if (!event.target.closest("a") && getSelection().isCollapsed) event.target.closest("tr").querySelector("a")?.click();
  };
}

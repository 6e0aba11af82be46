// Sorts tables, and says when a table has rows or columns out of view. Without this script, all rows are shown.

const COLLAPSED_ROW_COUNT = 15;
const collator = new Intl.Collator(undefined, { numeric: true });

function compareCells(first, second, direction) {
  const missingOrder = ("missing" in first.dataset) - ("missing" in second.dataset);
  if (missingOrder) return missingOrder;
  const isNumeric = "number" in first.dataset && "number" in second.dataset;
  if (isNumeric) return direction * (first.dataset.number - second.dataset.number);
  return direction * collator.compare(first.textContent, second.textContent);
}

function sortRows(body, heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const getCell = (row) => row.cells[heading.cellIndex];
  const rows = [...body.rows].sort((first, second) => compareCells(getCell(first), getCell(second), direction));
  for (const row of rows) body.append(row);
}

function enhanceTable(table) {
  const container = table.parentNode;
  const body = table.tBodies[0];
  const isLong = body.rows.length > 2 * COLLAPSED_ROW_COUNT;
  const cue = Object.assign(document.createElement("p"), { className: "overflow-cue" });
  const expandButton = Object.assign(document.createElement("button"), { className: "expand", hidden: !isLong });
  let isCollapsed = isLong;

  function updateRows() {
    [...body.rows].forEach((row, index) => { row.hidden = isCollapsed && index >= COLLAPSED_ROW_COUNT; });
    const total = body.rows.length.toLocaleString("en");
    expandButton.textContent = isCollapsed ? `Show all ${total} rows` : `Show only the first ${COLLAPSED_ROW_COUNT} rows`;
  }

  cue.textContent = `This table has ${table.rows[0].cells.length} columns. Scroll it sideways to see all of them →`;
  container.before(cue);
  container.after(expandButton);
  new ResizeObserver(() => { cue.hidden = container.scrollWidth <= container.clientWidth + 1; }).observe(container);
  expandButton.addEventListener("click", () => {
    isCollapsed = !isCollapsed;
    updateRows();
    if (isCollapsed) expandButton.scrollIntoView({ block: "nearest" });
  });
  for (const button of table.querySelectorAll("th button")) {
    button.addEventListener("click", () => {
      sortRows(body, button.closest("th"));
      updateRows();
    });
  }
  updateRows();
}

document.querySelectorAll("table").forEach(enhanceTable);

// The first click puts the best first. Cells without a number stay last either way.
function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const current = header.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : header.textContent.includes("↑");
  const sign = descending ? -1 : 1;
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    const [hasA, hasB] = [a, b].map((cell) => "value" in cell.dataset);
    if (hasA && hasB) return sign * (a.dataset.value - b.dataset.value);
    return hasB - hasA || sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  });
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  body.append(...rows);
}

for (const header of document.querySelectorAll("table.sortable thead th")) {
  header.addEventListener("click", () => sortBy(header));
}

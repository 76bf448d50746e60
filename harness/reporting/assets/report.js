// The first click puts the best first. Cells without a number stay last either way.
function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const current = header.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : header.firstChild.textContent.includes("↑");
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

for (const header of document.querySelectorAll(".sortable .headers th")) {
  header.addEventListener("click", () => sortBy(header));
}

// MLflow shows the page in a frame that can neither follow a link within it nor download a file.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}
if (window.top !== window) {
  for (const link of document.querySelectorAll("a[download]")) {
    link.replaceWith(`Its PDF is beside this page, as figures/${link.download}.`);
  }
}

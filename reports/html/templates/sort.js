// Clicking a heading sorts its table: numbers by their unrounded value, best first; text alphabetically; and missing
// cells last. A second click reverses the order.
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const body = table.tBodies[0];
    const isNumeric = heading.classList.contains("number");
    const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.dataset.better === "higher";
    const sign = isDescending ? -1 : 1;
    const getCell = (row) => row.cells[heading.cellIndex];
    const getText = (row) => getCell(row).textContent;
    const getNumber = (row) => parseFloat(getCell(row).dataset.value ?? getText(row).replace(/[=<,]/g, ""));
    const isMissing = (row) => getText(row) === "–";
    const compareRows = (a, b) =>
      isNumeric ? getNumber(a) - getNumber(b) : getText(a).localeCompare(getText(b), "en", { numeric: true });
    body.append(...[...body.rows].sort((a, b) => isMissing(a) - isMissing(b) || sign * compareRows(a, b) || 0));
    for (const otherHeading of table.querySelectorAll("th")) otherHeading.ariaSort = null;
    heading.ariaSort = isDescending ? "descending" : "ascending";
  });
}

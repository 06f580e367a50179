// Sorts a table by a click on a heading, and filters it by what is typed above it.
for (const block of document.querySelectorAll(".table")) {
  const body = block.querySelector("tbody");
  const rows = [...body.rows];
  const headings = [...block.querySelectorAll("th")];

  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const numeric = heading.classList.contains("number");
    const before = heading.getAttribute("aria-sort");
    const sign = (before ? before === "ascending" : numeric) ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = (one, other) => {
      if (!numeric) return sign * one.textContent.localeCompare(other.textContent, "en", { numeric: true });
      // An unknown value goes last in either direction.
      const unknown = (cell) => Number(cell.dataset.value === undefined);
      return unknown(one) - unknown(other) || sign * (one.dataset.value - other.dataset.value) || 0;
    };
    body.append(...[...rows].sort((one, other) => order(one.cells[column], other.cells[column])));
  }));

  block.querySelector("input")?.addEventListener("input", (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    block.querySelector("output").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
}

// An export has no server to rank by, so the search box keeps the rows that hold every word.

const box = document.querySelector(".search input");
const fold = (text) => text.toLowerCase().replace(/[-_]/g, " ");

box?.removeAttribute("hidden"); // without this script, the box would do nothing
box?.addEventListener("input", () => {
  const words = fold(box.value).split(/\s+/);
  for (const row of document.querySelectorAll(".skills > li")) {
    const text = fold(row.textContent);
    row.hidden = !words.every((word) => text.includes(word));
  }
});

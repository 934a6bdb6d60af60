// An export has no server to rank by, so the search box keeps the rows that hold every word.

const box = document.querySelector(".search input");
const fold = (text) => text.normalize("NFKC").toLowerCase().replace(/[-_]/g, " ");

function filter() {
  const words = fold(box.value).split(/\s+/);
  const rows = [...document.querySelectorAll(".skills > li")];
  for (const row of rows) {
    const text = fold(`${row.textContent} ${row.dataset.words}`);
    row.hidden = !words.every((word) => text.includes(word));
  }
  const noMatch = rows.every((row) => row.hidden);
  document.querySelector(".skills").hidden = noMatch;
  document.getElementById("no-match").hidden = !noMatch;
}

if (document.querySelector(".skills")) {
  box.hidden = false; // without this script, the box would do nothing
  box.addEventListener("input", filter);
  addEventListener("pageshow", () => setTimeout(filter)); // Back restores the box's text
}

// An export that was made without --url learns its address from where it is served.
const install = document.querySelector("[data-root]");
if (install && location.protocol.startsWith("http")) {
  const address = new URL(install.dataset.root, location).href.replace(/\/$/, "");
  const command = install.querySelector("code");
  command.textContent = command.textContent.replace("ADDRESS", address);
  install.querySelector("small").hidden = true;
}

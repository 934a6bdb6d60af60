// Every page works without this file. It adds copy buttons, and keeps a rollout's page current.

const REFRESH_MS = 3000;

for (const button of document.querySelectorAll("[data-copied]")) {
  const label = button.textContent;
  button.hidden = !navigator.clipboard; // browsers keep it from plain HTTP, but for localhost
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = button.dataset.copied;
    setTimeout(() => (button.textContent = label), 1500);
  });
}

// After Back, a browser may restore what was last chosen in a form, not what the page was made for.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("form.filters").forEach((form) => form.reset());
});

const FOCUSABLE = "a, summary, [tabindex]";

function replace(part, fresh) {
  const typing = part.querySelector("details[open]");
  const selection = getSelection();
  const selecting = !selection.isCollapsed && selection.containsNode(part, true);
  if (!fresh || typing || selecting || part.isEqualNode(fresh)) return;
  const focused = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = [...part.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  part.replaceWith(fresh);
  fresh.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  fresh.querySelectorAll(".scroll").forEach((table, i) => (table.scrollLeft = scrolled[i]));
}

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    if (document.hidden) return;
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    stale.hidden = answer.ok;
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const part of answer.ok ? document.querySelectorAll("[data-live]") : []) {
      replace(part, page.getElementById(part.id));
    }
  } catch {
    stale.hidden = false;
  } finally {
    setTimeout(refresh, REFRESH_MS);
  }
}

if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);

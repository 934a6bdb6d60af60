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

document.addEventListener("keydown", (event) => {
  const form = document.querySelector("details.action[open]");
  if (event.key !== "Escape" || event.isComposing || !form) return;
  form.open = false;
  form.querySelector("summary").focus();
});

const FOCUSABLE = "a, summary, [tabindex]";

// An element is known again by its text and address. Its position may now hold another button.
const identity = (element) => element.getAttribute("aria-label") ?? element.textContent + element.href;

function replace(part, fresh) {
  const typing = part.querySelector("details[open]");
  const selection = getSelection();
  const selecting = !selection.isCollapsed && selection.containsNode(part, true);
  if (!fresh || typing || selecting || part.isEqualNode(fresh)) return;
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...part.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  part.replaceWith(fresh);
  const same = [...fresh.querySelectorAll(FOCUSABLE)].find((each) => identity(each) === focused);
  same?.focus({ preventScroll: true });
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

// Swaps the content in place, which keeps the scroll position. It waits while text is selected.
async function refresh() {
  if (!document.hidden && getSelection().isCollapsed) {
    try {
      const reply = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(10000) });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) {
        const fresh = page.getElementById(part.id);
        // By text, so that a list of reports which the reader has opened stays open.
        if (fresh.textContent !== part.textContent) part.replaceChildren(...fresh.childNodes);
      }
      document.body.classList.remove("stale");
    } catch {
      document.body.classList.add("stale");
    }
  }
  setTimeout(refresh, 3000);
}
setTimeout(refresh, 3000);

// Swaps the content in place, which keeps the scroll position. It waits while text is selected.
async function refresh() {
  if (!document.hidden && getSelection().isCollapsed) {
    try {
      const reply = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(10000) });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) {
        const fresh = page.getElementById(part.id);
        if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
      }
      document.body.classList.remove("stale");
    } catch {
      document.body.classList.add("stale");
    }
  }
  setTimeout(refresh, 3000);
}
setTimeout(refresh, 3000);

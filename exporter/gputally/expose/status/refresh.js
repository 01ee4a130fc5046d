// Keeps the page current in place, so that the scroll position, the focus and open lists stay.
const banner = document.getElementById("banner");
let shownAt = Date.now();
let answers = true;

// Makes `node`'s content like `fresh`'s, and touches only what differs.
function patch(node, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((next, place) => {
    const old = node.childNodes[place];
    if (!old) return node.append(next);
    if (old.nodeName !== next.nodeName) return old.replaceWith(next);
    if (old.nodeType !== Node.ELEMENT_NODE) return old.data === next.data || (old.data = next.data);
    for (const name of old.getAttributeNames()) {
      if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patch(old, next);
  });
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
}

function show(page) {
  const href = document.activeElement.getAttribute("href");
  const part = document.activeElement.closest("main > *");
  patch(document.querySelector("main"), page.querySelector("main"));
  // A row that came or went has moved the link that had the focus.
  if (href && document.activeElement.getAttribute("href") !== href) {
    [...part.querySelectorAll("a")].find((link) => link.getAttribute("href") === href)?.focus({ preventScroll: true });
  }
  document.title = page.title;
  shownAt = Date.now();
}

function age() {
  const seconds = Math.max(0, (Date.now() - shownAt) / 1000);
  const [size, unit] = [[86400, "days"], [3600, "hours"], [60, "minutes"], [1, "seconds"]].find(
    ([size]) => seconds >= 2 * size || size === 1,
  );
  return `${Math.floor(seconds / size)} ${unit}`;
}

function explain() {
  const paused = answers && !getSelection().isCollapsed;
  const clock = document.getElementById("clock").textContent;
  let text = paused ? `Paused while text is selected. These figures are from ${clock}.` : "";
  if (!answers) text = `The exporter does not answer. These figures are from ${clock}, ${age()} ago.`;
  if (banner.textContent !== text) banner.textContent = text;
  document.body.className = paused ? "paused" : answers ? "" : "stale";
}

async function refresh() {
  if (!document.hidden) {
    try {
      const here = location.origin + location.pathname + location.search; // fetch refuses a password in it
      const reply = await fetch(here, { signal: AbortSignal.timeout(10000) });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      answers = page.getElementById("clock") !== null; // a proxy's error page has none
      if (answers && getSelection().isCollapsed) show(page);
    } catch {
      answers = false;
    }
    explain();
  }
  again();
}

function again() {
  setTimeout(refresh, document.getElementById("reading") ? 1000 : 3000);
}

document.addEventListener("selectionchange", explain);
again();

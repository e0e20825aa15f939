// Two conveniences. Every page works without them.
"use strict";

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", () => {
    navigator.clipboard.writeText(button.closest("section").querySelector("pre").textContent).then(
      () => (button.textContent = "Copied"),
      () => (button.textContent = "Could not copy"),
    );
  });
}

// refresh replaces the live parts of the page, unless someone is using one. Each request is billed, so a hidden tab makes none.
function refresh() {
  if (document.hidden) return;
  const request = new XMLHttpRequest(); // Unlike DOMParser, it yields a document under Trusted Types.
  request.open("GET", location.href);
  request.responseType = "document";
  request.onloadend = () => {
    const fresh = request.status === 200 && request.response;
    document.body.classList.toggle("stale", !fresh);
    if (!fresh) return;
    if (!fresh.querySelector("[data-refresh]")) return location.reload(); // The session has ended.
    document.title = fresh.title;
    for (const part of document.querySelectorAll("[data-live]")) {
      const inUse = part.contains(document.activeElement) || !getSelection().isCollapsed;
      if (!inUse) part.replaceWith(fresh.getElementById(part.id));
    }
  };
  request.send();
}

if (document.querySelector("[data-refresh]")) {
  setInterval(refresh, 15000);
  document.addEventListener("visibilitychange", refresh);
}

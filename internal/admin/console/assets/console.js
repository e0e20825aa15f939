// Three conveniences. Every page works without them.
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

// A front door would refuse a file that is too large before the console could keep what was typed.
document.addEventListener("change", ({ target: field }) => {
  if (!field.dataset.max) return;
  const tooLarge = field.files[0]?.size > Number(field.dataset.max);
  if (tooLarge) field.value = "";
  field.closest("label").querySelector("[role=alert]").textContent = tooLarge ? field.dataset.tooLarge : "";
});

// inUse reports whether replacing a part of the page would take something from its reader.
function inUse(part) {
  const altered = (field) =>
    field.options ? field.selectedIndex !== Math.max([...field.options].findIndex((option) => option.defaultSelected), 0)
    : ["checkbox", "radio"].includes(field.type) ? field.checked !== field.defaultChecked
    : field.value !== field.defaultValue;
  return part.contains(document.activeElement) || !getSelection().isCollapsed ||
    !!part.querySelector("details[open]") || [...part.querySelectorAll("input, select, textarea")].some(altered);
}

// refresh replaces the live parts of the page, unless someone is using one. Each request is billed, so a hidden tab makes none.
function refresh() {
  if (document.hidden) return;
  const request = new XMLHttpRequest(); // Unlike DOMParser, it yields a document under Trusted Types.
  request.open("GET", location.href);
  request.responseType = "document";
  request.onloadend = () => {
    if (request.status === 404) return location.reload(); // What the page showed has been removed.
    const fresh = request.status === 200 && request.response;
    document.body.classList.toggle("stale", !fresh);
    if (!fresh) return;
    if (!fresh.querySelector("[data-refresh]")) return location.reload(); // The session has ended.
    document.title = fresh.title;
    for (const part of document.querySelectorAll("[data-live]")) {
      if (!inUse(part)) part.replaceWith(fresh.getElementById(part.id) ?? "");
    }
  };
  request.send();
}

if (document.querySelector("[data-refresh]")) {
  setInterval(refresh, 15000);
  document.addEventListener("visibilitychange", refresh);
}

"use strict";
// Both pages can be read without this. It adds what HTML alone cannot do.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// The numbers under the pointer or the finger.
let pointer = null;
function showTip() {
  for (const tip of all(".tip")) tip.hidden = true;
  const plot = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(".plot");
  if (!plot) return;
  const box = plot.firstElementChild.getBoundingClientRect();
  const at = (100 * (pointer.x - box.left)) / box.width;
  const distance = ([left, size]) => Math.max(left - at, at - left - size, 0);
  const points = JSON.parse(plot.closest("[data-points]").dataset.points);
  const [left, size, text] = points.reduce((one, other) => (distance(other) < distance(one) ? other : one));
  const [mark, words] = all(".tip", plot);
  Object.assign(mark.style, { left: `${left}%`, width: `${size}%` });
  words.textContent = text;
  words.classList.toggle("right", at < 50);
  mark.hidden = words.hidden = false;
}
for (const name of ["pointermove", "pointerdown"]) {
  addEventListener(name, (event) => {
    pointer = { x: event.clientX, y: event.clientY };
    showTip();
  });
}

// For browsers whose style sheets cannot open a folded list.
addEventListener("beforeprint", () => all("details").forEach((list) => (list.open = true)));

// A report holds all rows of a table, so it searches, sorts and pages them here.
function fold(text) {
  const letters = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return letters.replace(/[øłđı]/g, (letter) => "oldi"["øłđı".indexOf(letter)]);
}
function browse(block) {
  const [body, search, count] = ["tbody", "input", ".pages span"].map((one) => block.querySelector(one));
  const ranked = [...body.rows];
  const size = Number(block.dataset.pageSize);
  let sorted = ranked;
  let page = 0;
  function show() {
    const typed = fold(search.value.trim());
    const rows = sorted.filter((row) => fold(row.querySelector(".name").textContent).includes(typed));
    const pages = Math.max(Math.ceil(rows.length / size), 1);
    body.replaceChildren(...rows.slice(page * size, (page + 1) * size));
    count.textContent = `Page ${page + 1} of ${pages}, ${rows.length} of ${ranked.length} segments`;
    const [previous, next] = all(".pages button", block);
    [previous.hidden, next.hidden] = [page === 0, page === pages - 1];
  }
  function sortBy(head) {
    const order = head.getAttribute("aria-sort");
    const down = order ? order === "ascending" : head.dataset.first === "descending";
    all("th", block).forEach((other) => other.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", down ? "descending" : "ascending");
    const cell = (row) => row.cells[head.cellIndex];
    const value = (row) => parseFloat(cell(row).dataset.value);
    const compare = (a, b) =>
      cell(a).matches(".name") ? cell(a).textContent.localeCompare(cell(b).textContent) : value(a) - value(b);
    const blank = (row) => !cell(row).matches(".name") && isNaN(value(row));
    sorted = [...ranked].sort((a, b) => blank(a) - blank(b) || (down ? compare(b, a) : compare(a, b)) || 0);
  }
  block.addEventListener("input", () => {
    page = 0;
    show();
  });
  block.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    if (target.closest("th")) sortBy(target.closest("th"));
    page = target.value ? page + Number(target.value) : 0;
    show();
  });
  all("[hidden]", block).forEach((control) => (control.hidden = false));
  show();
}
all("[data-page-size]").forEach(browse);

// The status page fetches itself and changes only what differs, so that typed text, the focus, open lists
// and the place on the page all stay.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // An element with an id keeps its match when others come or go around it.
  const unmatched = [...old.childNodes];
  const matches = [...fresh.childNodes].map((child) => {
    const index = unmatched.findIndex((one) => one.nodeName === child.nodeName && one.id === child.id);
    return [index < 0 ? null : unmatched.splice(index, 1)[0], child];
  });
  unmatched.forEach((child) => child.remove());
  matches.forEach(([match, child], index) => {
    const wanted = match ?? child;
    // Moving an element takes its focus, so it is the others that make way.
    while (wanted.contains(document.activeElement) && old.childNodes[index] !== wanted) {
      old.append(old.childNodes[index]);
    }
    if (old.childNodes[index] !== wanted) old.insertBefore(wanted, old.childNodes[index] ?? null);
    if (match) morph(match, child);
  });
}

let timer;
let latest = 0;
function schedule() {
  const seconds = Number(document.body.dataset.refresh);
  if (seconds) timer = setTimeout(load, 1000 * seconds);
}
async function load() {
  clearTimeout(timer);
  const number = ++latest;
  const text = await fetch(location.href, { signal: AbortSignal.timeout(30_000) })
    .then((reply) => (reply.ok ? reply.text() : ""))
    .catch(() => "");
  if (number !== latest) return;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if ("refresh" in fresh.body.dataset) {
    document.title = fresh.title;
    morph(...[document, fresh].map((one) => one.querySelector("link[rel=icon]")));
    morph(document.body, fresh.body);
    showTip();
  } else {
    document.getElementById("stale").hidden = false;
    document.title = "No answer · r2monitor";
  }
  schedule();
}
function go(address) {
  history.pushState(null, "", address);
  load();
}
if ("refresh" in document.body.dataset) {
  addEventListener("click", (event) => {
    const link = event.target.closest("a[data-in-place]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.href);
  });
  addEventListener("submit", (event) => {
    event.preventDefault();
    go(`?${new URLSearchParams(new FormData(event.target))}`);
  });
  addEventListener("popstate", () => {
    all("form").forEach((form) => form.reset());
    load();
  });
  schedule();
}

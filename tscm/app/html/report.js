// Links and the style sheet open the sections. This script keeps the reader's place, finds variables,
// and gathers the reader's marks.
const byId = (id) => document.getElementById(id);
const graph = byId("graph");
const details = byId("details");
const parts = [...graph.querySelectorAll("a")];
const variables = [...document.querySelectorAll("nav a")];
const idOf = (link) => link.getAttribute("href").slice(1);
const openSection = () => details.querySelector("section:target");
let opener = null; // the link outside the details from which the reader came

function highlight() {
  const chosen = openSection()?.id;
  const touching = parts.map(idOf).filter((id) => id === chosen || id.split("-").includes(chosen));
  const near = new Set(touching.flatMap((id) => [id, ...id.split("-")]));
  for (const part of parts) part.classList.toggle("far", near.size > 0 && !near.has(idOf(part)));
  for (const link of [...parts, ...variables]) {
    if (idOf(link) === chosen) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

// The page moves only if the open section's heading would be out of sight.
function reveal() {
  details.scrollTop = 0;
  const top = details.getBoundingClientRect().top;
  if (openSection() && (top < 0 || top > innerHeight / 2)) details.scrollIntoView({ block: "start" });
}

function go(id) {
  const place = [scrollX, scrollY];
  location.hash = id;
  scrollTo(...place);
  openSection()?.focus({ preventScroll: true });
  reveal();
  highlight();
  // A browser may scroll to the section once more as it draws the next frame.
  const kept = [scrollX, scrollY];
  if (id) requestAnimationFrame(() => openSection()?.id === id && scrollTo(...kept));
}

function close() {
  if (!openSection()) return;
  go("");
  opener?.focus();
}

addEventListener("hashchange", () => {
  reveal();
  highlight();
});
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link && !graph.contains(event.target)) return;
  event.preventDefault();
  if (!link || link.id === "back") return close();
  if (!details.contains(link)) opener = link;
  go(idOf(link));
});
addEventListener("keydown", (event) => event.key === "Escape" && close());

const zoom = byId("zoom");
const offerZoom = () => (zoom.hidden = graph.querySelector("svg").width.baseVal.value <= graph.clientWidth);
zoom.addEventListener("click", () => zoom.setAttribute("aria-pressed", graph.classList.toggle("full")));
addEventListener("resize", offerZoom);

// A name matches if it holds every word, whatever their case and accents.
const search = byId("search");
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
const matches = () => variables.filter((link) => !link.parentNode.hidden);
search.addEventListener("input", () => {
  const words = plain(search.value).split(/\s+/);
  for (const link of variables) link.parentNode.hidden = !words.every((word) => plain(link.textContent).includes(word));
  byId("no-match").hidden = matches().length > 0;
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  const same = matches().find((link) => plain(link.textContent) === plain(search.value));
  (same ?? matches()[0])?.click();
});

const marks = byId("marks");
function gatherMarks() {
  const chosen = [...details.querySelectorAll("input:checked")].filter((input) => input.dataset.flags);
  const joined = (key, separator) => chosen.map((input) => input.dataset[key]).filter(Boolean).join(separator);
  const given = ["required", "forbidden"].filter((key) => joined(key, ""));
  byId("flags").textContent = joined("flags", " ");
  byId("python").textContent = `tscm.Knowledge(${given.map((key) => `${key}=[${joined(key, ", ")}]`).join(", ")})`;
  marks.querySelector("summary").textContent = `Your marks for the next run (${chosen.length})`;
  if (marks.hidden) marks.open = true;
  marks.hidden = chosen.length === 0;
  for (const button of marks.querySelectorAll("button")) button.textContent = "Copy";
  for (const part of parts) part.classList.toggle("marked", chosen.some((input) => input.name === idOf(part)));
}
details.addEventListener("change", gatherMarks);
marks.addEventListener("click", async ({ target }) => {
  if (!target.dataset.copies) return;
  const code = byId(target.dataset.copies);
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // the browser gives no clipboard, so the reader copies it
    target.textContent = "Selected";
  }
});

addEventListener("pageshow", () => [reveal, highlight, offerZoom, gatherMarks].forEach((step) => step()));

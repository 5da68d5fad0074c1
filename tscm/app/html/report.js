// Links and the style sheet open the details. This marks the choice in the graph, and keeps the page still.
const graph = document.getElementById("graph");
const details = document.getElementById("details");
const zoom = document.getElementById("zoom");
const parts = [...graph.querySelectorAll("a")];
const idOf = (link) => link.getAttribute("href").slice(1);

function mark() {
  const chosen = location.hash.slice(1);
  const touching = parts.map(idOf).filter((id) => id === chosen || id.split("-").includes(chosen));
  const near = new Set(touching.flatMap((id) => [id, ...id.split("-")]));
  for (const part of parts) {
    part.classList.toggle("far", near.size > 0 && !near.has(idOf(part)));
    if (idOf(part) === chosen) part.setAttribute("aria-current", "true");
    else part.removeAttribute("aria-current");
  }
}

function open(id) {
  const place = [scrollX, scrollY];
  location.hash = id;
  scrollTo(...place);
  details.scrollTop = 0;
  if (id) details.scrollIntoView({ block: "nearest" });
}

addEventListener("hashchange", mark);
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link && !graph.contains(event.target)) return;
  event.preventDefault();
  open(link ? idOf(link) : "");
});
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  const chosen = graph.querySelector("[aria-current]");
  if (chosen && chosen !== document.activeElement) chosen.focus();
  else open("");
});

const picture = graph.querySelector("svg");
zoom.hidden = picture.width.baseVal.value <= graph.clientWidth;
zoom.addEventListener("click", () => zoom.setAttribute("aria-pressed", graph.classList.toggle("full")));
mark();

"use strict";
// The page is whole without this script, which adds only the search.
const search = document.getElementById("search");
if (search) {
  const found = document.getElementById("found");
  const frames = Array.from(document.querySelectorAll(".tree .frame"), (node) => [node, node.textContent.toLowerCase()]);
  const folds = Array.from(document.querySelectorAll("details.tree, .tree details"), (node) => [node, node.open]);

  search.hidden = false;
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    const holders = new Set();
    let hits = 0;
    for (const [frame, text] of frames) {
      if (!frame.classList.toggle("hit", wanted !== "" && text.includes(wanted))) continue;
      hits += 1;
      for (let fold = frame.closest("details"); fold; fold = fold.parentElement.closest("details")) holders.add(fold);
    }
    for (const [fold, wasOpen] of folds) fold.open = wanted ? holders.has(fold) : wasOpen;
    found.textContent = wanted ? `${hits} matching ${hits === 1 ? "frame" : "frames"}` : "";
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && document.activeElement !== search && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
}

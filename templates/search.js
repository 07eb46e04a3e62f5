"use strict";
// The page is whole without its scripts. This one searches the stacks.
const search = document.getElementById("search");
if (search) {
  const found = document.getElementById("found");
  const frames = Array.from(document.querySelectorAll(".tree .frame"), (node) => [node, node.textContent.toLowerCase()]);
  const folds = Array.from(document.querySelectorAll("details.tree, .tree details"), (node) => [node, node.open]);
  let hits = [];
  let current = 0;

  // A verdict writes "in save(), train.py:88", and a frame reads "save train.py:88".
  const wordsOf = (text) => text.toLowerCase().replace(/^\s*(in|at) |\(\)|,|\.\s*$/g, " ").split(/\s+/).filter(Boolean);

  const stepTo = (index) => {
    hits[current]?.classList.remove("current");
    current = (index + hits.length) % hits.length;
    hits[current].classList.add("current");
    hits[current].scrollIntoView({ block: "center" });
    found.textContent = hits.length === 1 ? "1 matching frame" : `${current + 1} of ${hits.length} matching frames`;
  };

  search.hidden = false;
  search.addEventListener("input", () => {
    const words = wordsOf(search.value);
    const holders = new Set();
    hits[current]?.classList.remove("current");
    hits = [];
    for (const [frame, text] of frames) {
      if (!frame.classList.toggle("hit", words.length > 0 && words.every((word) => text.includes(word)))) continue;
      hits.push(frame);
      for (let fold = frame.closest("details"); fold; fold = fold.parentElement.closest("details")) holders.add(fold);
    }
    for (const [fold, wasOpen] of folds) fold.open = words.length ? holders.has(fold) : wasOpen;
    found.textContent = words.length ? "No matching frame" : "";
    if (hits.length) stepTo(0);
  });
  search.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && hits.length) stepTo(current + (event.shiftKey ? -1 : 1));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && document.activeElement.tagName !== "INPUT" && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
}

// A link to a claim that is folded away opens the fold.
document.addEventListener("click", (event) => {
  const target = event.target.closest("a")?.getAttribute("href");
  const fold = target?.startsWith("#claim-") && document.querySelector(target)?.closest("details");
  if (fold) fold.open = true;
});

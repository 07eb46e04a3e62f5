// Shows any one rank or host, by its name or by its mark on the map. Text from the job is only ever set as text.
const lookup = document.getElementById("lookup");
if (lookup) {
  const MOST_SHOWN = 16;
  const CELL = 10;
  const data = JSON.parse(document.getElementById("ranks").textContent);
  const answer = document.getElementById("answer");
  const everyone = Array.from(data.number.keys());
  const text = (column, index) => data.texts[data[column][index]];
  const nameOf = (index) =>
    data.number[index] === null ? text("title", index) || `an unnumbered ${data.noun}` : `${data.noun} ${data.number[index]}`;
  const whereOf = (index) =>
    [text("host", index) && `host ${text("host", index)}`, data.pid[index] && `pid ${data.pid[index]}`].filter(Boolean).join(", ");

  const element = (tag, className, ...children) => {
    const node = Object.assign(document.createElement(tag), { className });
    node.append(...children);
    return node;
  };

  const stackOf = (index) => {
    const frames = data.stacks[data.stack[index]]?.map((frame) => data.frames[frame]);
    if (!frames) return [element("p", "at", "The page has no room for its stack, which --format json gives.")];
    if (!frames.length) return [element("p", "at", "The input has no stack of it.")];
    return frames.map(([name, place, isUsers]) =>
      element("div", isUsers ? "frame user" : "frame", element("span", "", name), " ", element("span", "at", place)),
    );
  };

  const card = (index, isOpen) => {
    const blame = text("blame", index);
    const badge = blame === "culprit" || blame === "suspect" ? [element("span", `badge ${blame}`, blame), " "] : [];
    const facts = element("span", "at", [whereOf(index), text("doing", index)].filter(Boolean).join(": "));
    const summary = element("summary", "", ...badge, element("strong", "", nameOf(index)), " ", facts);
    return Object.assign(element("details", "found card", summary, element("div", "stack", ...stackOf(index))), { open: isOpen });
  };

  const matching = (wanted) => {
    const number = wanted.match(/^(?:(?:rank|core|process) *)?(\d+)$/)?.[1];
    const pid = wanted.match(/^(?:pid *)?(\d+)$/)?.[1];
    const tests = [
      (index) => number !== undefined && data.number[index] === Number(number),
      (index) => text("host", index).toLowerCase() === wanted,
      (index) => pid !== undefined && data.pid[index] === Number(pid),
      (index) => number === undefined && `${text("host", index)} ${text("title", index)}`.toLowerCase().includes(wanted),
    ];
    return tests.map((test) => everyone.filter(test)).find((indexes) => indexes.length) ?? [];
  };

  const show = (indexes) => {
    const rest = indexes.length - MOST_SHOWN;
    const note = rest > 0 ? `And ${rest} more. Give a number, or more of the name.` : indexes.length ? "" : "The input has no such rank or host.";
    answer.replaceChildren(...indexes.slice(0, MOST_SHOWN).map((index) => card(index, indexes.length === 1)), element("p", "note", note));
  };

  lookup.hidden = false;
  lookup.addEventListener("input", () => {
    const wanted = lookup.value.trim().toLowerCase();
    if (wanted) show(matching(wanted));
    else answer.replaceChildren();
  });
  for (const cell of document.querySelectorAll(".cell[data-index]")) {
    cell.addEventListener("click", () => show([Number(cell.dataset.index)]));
  }

  const marks = document.getElementById("marks");
  if (marks) {
    const tip = document.getElementById("tip");
    const nearest = (event) => {
      const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(marks.getScreenCTM().inverse());
      const distance = (index) => Math.hypot(data.cell[2 * index] + CELL / 2 - point.x, data.cell[2 * index + 1] + CELL / 2 - point.y);
      return everyone.reduce((best, index) => (distance(index) < (best === null ? 2 * CELL : distance(best)) ? index : best), null);
    };
    marks.ownerSVGElement.addEventListener("mousemove", (event) => {
      const index = nearest(event);
      tip.textContent = index === null ? "" : `${nameOf(index)} (${whereOf(index)}): ${text("doing", index)}`;
    });
    marks.ownerSVGElement.addEventListener("click", (event) => {
      const index = nearest(event);
      if (index !== null) show([index]);
    });
  }
}

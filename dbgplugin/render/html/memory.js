"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const picture = document.getElementById("picture");
const ROW_HEIGHT = 28;
const NARROWEST = 0.001;
let zoomed = [data.heap];

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text ?? "";
  return element;
}

function describe(branch) {
  return `${branch.name}: ${branch.size}, ${(100 * branch.bytes / (data.heap.bytes || 1)).toFixed(1)}%`;
}

function box(trail, left, width) {
  const branch = trail.at(-1);
  const button = add(picture, "button", describe(branch));
  button.classList.toggle("root", branch.isRoot);
  Object.assign(button.style, {left: `${100 * left}%`, width: `${100 * width}%`, top: `${(trail.length - 1) * ROW_HEIGHT}px`});
  button.title = button.textContent;
  button.onclick = () => draw(trail).focus();
  button.onmouseenter = button.onfocus = () => { document.getElementById("status").textContent = button.title; };
  return button;
}

// Draws what a branch retains, and gives the number of rows that the picture needs for it.
function drawBelow(trail, left, width) {
  let rows = trail.length;
  for (const branch of trail.at(-1).branches) {
    const share = width * branch.bytes / trail.at(-1).bytes;
    if (share < NARROWEST) break;
    box([...trail, branch], left, share);
    rows = Math.max(rows, drawBelow([...trail, branch], left, share));
    left += share;
  }
  return rows;
}

function draw(trail) {
  zoomed = trail;
  picture.replaceChildren();
  const boxes = trail.map((_, depth) => box(trail.slice(0, depth + 1), 0, 1));
  boxes.slice(0, -1).forEach(above => above.classList.add("above"));
  picture.style.height = `${drawBelow(trail, 0, 1) * ROW_HEIGHT}px`;
  return boxes.at(-1);
}

for (const [label, text] of data.answer) {
  add(document.getElementById("answer"), "dt", label);
  add(document.getElementById("answer"), "dd", text);
}
for (const [headings, rows] of data.tables) {
  const table = add(document.getElementById("tables"), "table");
  for (const cells of [headings, ...rows]) {
    const row = add(table, "tr");
    cells.forEach(cell => add(row, cells === headings ? "th" : "td", cell));
  }
}
document.addEventListener("keydown", event => {
  if (event.key === "Escape" && zoomed.length > 1) draw(zoomed.slice(0, -1)).focus();
});
draw(zoomed);

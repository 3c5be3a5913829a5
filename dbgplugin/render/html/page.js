"use strict";
const STACKS_PER_PAGE = 100;
const ROW_HEIGHT = 19;
const NARROWEST_SHARE = 0.002;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const callNames = data.calls.map(([name]) => name.toLowerCase());
let query = "";
let zoom = []; // the calls from the root to the frame that was clicked
let stacksShown = STACKS_PER_PAGE;

// Strings become text nodes, never markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Takes an array, as there may be more children than a call takes arguments.
function filled(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const matches = (text) => query !== "" && text.toLowerCase().includes(query);
const mark = (text) => (matches(text) ? " match" : "");
const total = (stacks) => stacks.reduce((sum, stack) => sum + stack.count, 0);
const isFound = (stack) => stack.names.some(matches) || stack.calls.some((call) => callNames[call].includes(query));

// The body is made when it is first seen.
function folded(summary, makeBody, open) {
  const details = element("details", "", element("summary", "", ...summary));
  const fill = () => details.open && details.children.length === 1 && details.append(makeBody());
  details.open = open;
  details.addEventListener("toggle", fill);
  fill();
  return details;
}

function groupBody(group) {
  const frames = group.stack.map(([name, colour, kind, source], index) =>
    element("li", colour + mark(`${name} ${source}`), element("span", "kind faint", kind), name, " ", element("span", "faint", source),
      ...(index === group.blame ? [" ", element("span", "badge blame", "blamed")] : [])));
  const cores = group.cores.map((core) => element("li", mark(core), core, core === group.representative && frames.length ? " (shown)" : ""));
  return element("div", "", element("p", "cause", group.cause[1]), element("p", "faint", group.evidence),
    filled(element("ol", ""), frames), filled(element("ul", ""), cores));
}

function showGroups() {
  const found = data.groups.filter((group) => !query ||
    [group.signature, ...group.cause, group.location, group.evidence, group.jdks, ...group.cores].some(matches) ||
    group.stack.some(([name, , , source]) => matches(`${name} ${source}`)));
  const views = found.map((group) => folded([
    element("b", "", group.inputs),
    ...[group.cause[0], group.location].filter((word) => word !== "-").map((word) => element("span", "badge", word)),
    element("code", "", group.signature),
    element("span", "faint", `JDK ${group.jdks}`),
  ], () => groupBody(group), group === found[0]));
  filled(byId("groups"), views.length ? views : [element("p", "faint", query ? "No group matches." : "No input could be read.")]);
}

// The distinct stacks of the chosen groups, the commonest first.
function chosenStacks() {
  const scope = byId("scope").value;
  const merged = new Map();
  for (const group of scope === "" ? data.groups : [data.groups[scope]]) {
    for (const { calls, count, names, idle } of group.threads) {
      const known = merged.get(calls.join()) ?? { calls, count: 0, names: [], idle };
      merged.set(calls.join(), { calls, count: known.count + count, names: [...new Set([...known.names, ...names])], idle: known.idle && idle });
    }
  }
  return [...merged.values()].sort((a, b) => b.count - a.count);
}

function showFlame(stacks, zoomed) {
  const boxes = [];
  const width = total(zoomed);
  let rows = 1;
  function box(name, className, count, left, share, path) {
    const button = element("button", className, className === "java" ? name.split(".").slice(-2).join(".") : name);
    button.title = `${name}\n${counted(count, "thread")}`;
    Object.assign(button.style, { left: `${100 * left}%`, width: `${100 * share}%`, top: `${path.length * ROW_HEIGHT}px` });
    button.addEventListener("click", () => { zoom = path; showThreads(); });
    boxes.push(button);
    rows = Math.max(rows, path.length + 1);
  }
  function callees(members, path, left) {
    const byCall = new Map();
    for (const stack of members) {
      const call = stack.calls[stack.calls.length - 1 - path.length];
      if (call !== undefined) (byCall.get(call) ?? byCall.set(call, []).get(call)).push(stack);
    }
    for (const [call, callers] of [...byCall].sort((a, b) => total(b[1]) - total(a[1]))) {
      const [name, colour] = data.calls[call];
      const count = total(callers);
      if (count / width < NARROWEST_SHARE) break;
      box(name, matches(name) ? "match" : colour, count, left, count / width, [...path, call]);
      callees(callers, [...path, call], left);
      left += count / width;
    }
  }
  box(query ? "all threads found" : byId("idle").checked ? "all threads" : "threads at work", "other", total(stacks), 0, 1, []);
  callees(zoomed, [], 0);
  filled(byId("flame"), boxes).style.height = `${rows * ROW_HEIGHT}px`;
}

function stackView(stack, open) {
  const calls = stack.calls.map((call) => data.calls[call]);
  const [top] = calls.find(([, colour]) => colour === "java") ?? calls[0] ?? ["no frames"];
  const ordered = [...new Set([...stack.names.filter(matches), ...stack.names])];
  const names = (most) => ordered.slice(0, most).join(", ") + (ordered.length > most ? ", ..." : "");
  return folded(
    [element("b", "", counted(stack.count, "thread")), element("span", "", names(4)), element("code", "faint", top)],
    () => element("div", "", element("p", "faint", names(100)),
      filled(element("ol", ""), calls.map(([name, colour]) => element("li", colour + mark(name), name)))),
    open);
}

function showThreads() {
  const all = chosenStacks();
  const found = all.filter((stack) => (query ? isFound(stack) : byId("idle").checked || !stack.idle));
  const zoomed = found.filter(({ calls }) => zoom.every((call, depth) => calls[calls.length - 1 - depth] === call));
  const hint = zoom.length ? "Click the top row to zoom out." : "Click a frame to zoom in.";
  byId("status").textContent = `${total(zoomed).toLocaleString("en")} of ${counted(total(all), "thread")}, in ${counted(zoomed.length, "distinct stack")}. ${hint}`;
  showFlame(found, zoomed);
  filled(byId("stacks"), zoomed.slice(0, stacksShown).map((stack) => stackView(stack, zoomed.length <= 3)));
  byId("more").hidden = zoomed.length <= stacksShown;
}

function show() {
  query = byId("search").value.trim().toLowerCase();
  zoom = [];
  stacksShown = STACKS_PER_PAGE;
  showGroups();
  showThreads();
}

byId("summary").textContent = data.summary;
data.groups.forEach((group, index) => byId("scope").add(new Option(group.signature, index)));
filled(byId("failed"), data.failed.flatMap(([path, error]) => [element("dt", "", path), element("dd", "", error)]));
byId("failures").hidden = data.failed.length === 0;
byId("search").addEventListener("input", show);
byId("scope").addEventListener("change", () => { zoom = []; showThreads(); });
byId("idle").addEventListener("change", () => { zoom = []; showThreads(); });
byId("more").addEventListener("click", () => { stacksShown += STACKS_PER_PAGE; showThreads(); });
show();

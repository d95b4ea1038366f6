"use strict";
// All text of the trace reaches the page as text nodes, never as markup.
const $ = id => document.getElementById(id);
function make(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}
function button(className, text, action) {
  const node = make("button", className, text);
  node.onclick = action;
  return node;
}
function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups.values()];
}
const distinct = items => [...new Set(items)];

// ---- The trace, as data.py packs it.

const data = JSON.parse($("data").textContent), S = data.strings;
function statement(position) {
  const [step, stop, line, where, source] = data.statements[position];
  return {step, stop, line, where: S[where], source: S[source]};
}
const accesses = data.accesses.map(
  ([operand, place, bits, dtype, values, note, runs, across, shares, more]) => ({
    operand: S[operand], place: S[place], bits: S[bits], dtype: S[dtype], values: S[values],
    note: S[note], runs, across: data.groups[across], more,
    shares: shares.map(([part, kind, unit, at, position, cycle]) =>
      ({part: S[part], kind: S[kind], unit: S[unit], at: S[at], position, cycle})),
  }));
const rows = data.rows.map(([position, summaries, records], index) => {
  const row = {index, position, summaries, ...statement(position)};
  row.records = records.map(([unit, cycle, at, reads, writes]) => ({
    row, unit: S[unit], cycle, at: S[at],
    reads: reads.map(k => accesses[k]), writes: writes.map(k => accesses[k]), readers: [],
  }));
  // What is chosen where no unit works, as in a nop.
  row.itself = {row, unit: "", cycle: null, at: "", reads: [], writes: [], readers: []};
  return row;
});
const rowAt = new Map(rows.map(row => [row.position, row]));
const units = data.units.filter(unit => rows.some(row => row.records.some(r => r.unit === unit)));
let pe = data.pes[0], chosen = null, producers = new Set(), readers = new Set(), search = null;
const trail = [];

const parsed = new Map();
function levels(at) {
  if (!parsed.has(at))
    parsed.set(at, new Map([...at.matchAll(/([a-z])(\d+)/g)].map(m => [m[1], m[2]])));
  return parsed.get(at);
}
// Two locations agree if every level that both name has the same index.
function agree(a, b) {
  if (a !== b) for (const [level, index] of levels(a))
    if ((levels(b).get(level) ?? index) !== index) return false;
  return true;
}
const visible = row => row.records.filter(record => agree(record.at, pe));
const faulted = row => data.faulted === row.position;

// ---- Links: each origin that the trace names, as the records that it stands for.

function recordsOf(row, unit, cycle) {
  if (!row) return [];
  row.byUnit ??= new Map(grouped(row.records, r => r.unit + r.cycle).map(g => [g[0].unit + g[0].cycle, g]));
  return row.byUnit.get(unit + cycle) ?? [];
}
const overlap = (a, b) => a.runs.some(([x, y]) => b.runs.some(([u, v]) => x < v && u < y));
function writers(share, access, reader) {
  if (share.kind !== "unit") return [];
  const found = recordsOf(rowAt.get(share.position), share.unit, share.cycle)
    .filter(r => agree(r.at, share.at));
  // An origin in L2BM names no L1B, and one from a reduction no MAB.
  if (share.unit === "L2BM" && !levels(share.at).has("b"))
    return found.filter(r => r.writes.some(write => overlap(write, access)));
  return found.length < 2 ? found : [found.find(r => agree(r.at, reader.at)) ?? found[0]];
}
// The traced records whose read of this operand goes into the result too.
const partners = (record, access) => !access.across.length ? []
  : recordsOf(record.row, record.unit, record.cycle).filter(r => r !== record && access.across.includes(r.at));
function origins(record) {
  return record.reads.flatMap(own => [record, ...partners(record, own)].flatMap(reader => {
    const access = reader === record ? own : reader.reads.find(each => each.operand === own.operand);
    return access.shares.map(share => ({access, share, records: writers(share, access, reader)}));
  }));
}
const sources = record => new Set(origins(record).flatMap(each => each.records));
for (const row of rows) for (const record of row.records) for (const access of record.reads)
  for (const share of access.shares) for (const writer of writers(share, access, record))
    writer.readers.push(record);
const laterReaders = record => distinct(record.readers.flatMap(reader =>
  recordsOf(reader.row, reader.unit, reader.cycle).filter(
    other => other === reader || (other.reads.some(read => read.across.includes(reader.at)) && sources(other).has(record)))));

// ---- Find. A whole value, word, address or operand goes before a part of one.

function query(typed) {
  const text = typed.trim().toLowerCase(), digits = text.replace(/^0x|_/g, "");
  const number = /^[-+]?[\d.]+(e[-+]?\d+)?$/.test(text) ? +text : NaN;
  const isHex = /^[\da-f]+$/.test(digits) && (text.startsWith("0x") || digits.length % 8 === 0);
  // A place may be copied from anywhere on the page, with the location that it has there.
  const [, memory, address] = /^([a-z]\w*)\s*(?:\[\s*|row\s+)(\d+|0x[\da-f]+)(?:\+\d+)?\s*\]?$/
    .exec(text.replace(/\s+n\d[\dcbmp*]*/, "")) ?? [];
  const escaped = text.replace(/[^\w\s]/g, "\\$&").replace(/\s+/g, "\\s+");
  const bare = each => each.replace(/^0+(?=.)/, "");
  const holds = each => each.toLowerCase().includes(text);
  const whole = {
    lane: lane => (lane = lane.replace(/[()]/g, "")) === text || (lane !== "" && +lane === number),
    bits: long => isHex && [long.replace("_", ""), ...long.split("_"),
      ...digits.length === 4 ? long.match(/[\da-f]{4}/g) ?? [] : []].some(x => bare(x) === bare(digits)),
    place: ({place, runs}) => {
      const name = place.toLowerCase().split(/[ []/)[0];
      return memory ? name === memory && runs.some(([x, y]) => x <= +address && +address < y)
        : name === text || place.toLowerCase() === text;
    },
    source: new RegExp(`(?<![\\w.$%]|-(?=\\d))[$%]?${escaped}(?![\\w.])`, "i"),
  };
  const part = {
    lane: holds, bits: long => /^[\da-f]+$/.test(digits) && long.replace("_", "").includes(digits),
    place: access => holds(access.place), source: new RegExp(escaped, "i"),
  };
  return {typed, whole, part};
}
const matches = (test, access) => test.place(access) ||
  access.values.split(" ").some(test.lane) || access.bits.split(" ").some(test.bits);
function hits(test, everywhere) {
  const known = new Map();
  const holds = access => known.get(access) ?? known.set(access, matches(test, access)).get(access);
  return rows.flatMap(row => {
    const own = everywhere ? row.records : visible(row);
    const found = own.filter(r => r.writes.some(holds) || r.reads.some(holds));
    return found.length || !test.source.test(row.source) ? found : [firstOf(row)];
  });
}
function find(typed, way) {
  const again = search?.typed === typed && search.found.length;
  if (!again) {
    const asked = query(typed);
    search = {typed, found: []};
    for (const [kind, everywhere] of [["whole", false], ["whole", true], ["part", false], ["part", true]])
      if (!search.found.length) search = {typed, kind, test: asked[kind], found: hits(asked[kind], everywhere)};
  }
  const {found, kind} = search, here = found.indexOf(chosen);
  if (!found.length) return clearSearch(), say(`\u201c${typed}\u201d is not in this trace`, true);
  // A new search starts at the top, since the first match is nearest to the cause.
  let next = again ? here + way : way > 0 ? 0 : -1;
  if (again && here < 0)
    next = found.filter(r => r.row.index < chosen.row.index).length - (way < 0);
  next = (next + found.length) % found.length;
  choose(found[next]);
  const count = `${next + 1} of ${found.length}`;
  say(kind === "whole" ? `\u201c${typed}\u201d: match ${count}. Enter finds the next`
    : `No whole match for \u201c${typed}\u201d; ${count} that contain it`);
  if (!document.querySelector("#rows .chosen mark:not(.cut)"))
    document.querySelector("#detail mark")?.scrollIntoView({block: "nearest"});
}
function clearSearch() {
  search = null;
  if (chosen) describe(chosen);
  draw();
}
const marked = (text, is) => make(is ? "mark" : "span", "", text);
const tokens = (text, kind) => text.split(" ").flatMap(
  (token, k) => [" ".repeat(k > 0), marked(token, search?.test[kind](token))]);
const placeNode = access => marked(access.place, search?.test.place(access));
function sourceNodes(text) {
  const match = search?.test.source.exec(text);
  if (!match) return [text];
  return [text.slice(0, match.index), marked(match[0], true), text.slice(match.index + match[0].length)];
}

// ---- The timeline. It draws only the rows in view, and each has a height known in advance.

const LINE = 16, PADDING = 7, SOURCE = 27, CHARACTERS = 36, FIXED = 320;
const headline = record =>
  record.writes.length ? record.writes.slice(0, record.unit === "MV" ? 4 : 1) : [undefined];
const colour = unit => `hsl(${137 * data.units.indexOf(unit) + 210} 60% 50%)`;
const tops = [0];
for (const row of rows) {
  const busy = row.records.length ? 4 : Math.min(4, Math.ceil(row.source.length / SOURCE));
  tops.push(tops.at(-1) + LINE * Math.max(1, busy) + PADDING);
}
function firstRow(test) {
  let low = 0, high = rows.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle; else low = middle + 1;
  }
  return low;
}
// A cell may leave out later lanes, but never a part of a number.
const wholeLanes = text => text.length <= CHARACTERS ? text
  : text.slice(0, text.lastIndexOf(" ", CHARACTERS)) + " \u2026";
const showsBits = access => $("hex").checked || !access.values;
const lanes = (record, access) =>
  !access ? (record.reads.length && faulted(record.row) ? "faulted" : "no write")
    : showsBits(access) ? access.bits : access.values;
const label = (record, access) => `${record.cycle ?? ""} ${access?.place ?? ""} `.trimStart();
function valueNode(record, access) {
  const shown = lanes(record, access);
  const name = marked(label(record, access).trimEnd(), access && search?.test.place(access));
  name.classList.toggle("dim", name.tagName === "SPAN");
  const node = make("div", "value", name, " ",
    ...tokens(wholeLanes(shown), access && showsBits(access) ? "bits" : "lane"));
  node.title = access ? `${access.place} = ${shown} ${access.note}` : shown;
  node.classList.toggle("off", !access || /masked off|invalid/.test(access.note));
  node.classList.toggle("chosen", record === chosen);
  node.classList.toggle("from", producers.has(record));
  node.classList.toggle("to", readers.has(record));
  node.onclick = () => choose(record);
  return node;
}
function rowNode(row) {
  const records = visible(row), line = row.where.replace("suffix line ", "s").replace("line ", "");
  const source = make("div", row.itself === chosen ? "chosen" : "", ...sourceNodes(row.source));
  source.title = `${row.where}: ${row.source}`;
  const number = make("div", row.behind ? "number behind" : "number dim", (row.behind ?? "") + line);
  if (row.behind) number.title = "This line has a share in the value that is explained above";
  const fixed = make("div", "fixed", make("div", "number", "MV" in row.summaries ? "MV" : row.step),
    number, source);
  fixed.onclick = () => choose(firstOf(row));
  // A cell runs on into the columns of the idle units after it.
  const busy = units.filter(unit => records.some(r => r.unit === unit));
  const cells = busy.map((unit, k) => {
    const cell = make("div", "cell", ...records.filter(r => r.unit === unit)
      .flatMap(r => headline(r).map(access => valueNode(r, access))));
    const stop = k + 1 < busy.length ? units.indexOf(busy[k + 1]) : units.length;
    cell.style.gridColumn = `${units.indexOf(unit) + 2} / ${stop + 2}`;
    cell.style.setProperty("--unit", colour(unit));
    return cell;
  });
  const node = make("div", faulted(row) ? "row faulted" : "row", fixed, ...cells);
  node.style.top = tops[row.index] + "px";
  node.style.height = tops[row.index + 1] - tops[row.index] + "px";
  return node;
}
function edges() {
  const view = $("timeline").getBoundingClientRect();
  return [Math.max(view.left, $("head").firstChild.getBoundingClientRect().right),
    view.left + $("timeline").clientWidth];
}
// Half a number reads as another number, so what an edge of the view would cut is not shown.
function hideCutNumbers() {
  const [left, right] = edges();
  const isCut = box => box.left < left - .5 || box.right > right + .5;
  const parts = [...document.querySelectorAll(".value")].filter(each => isCut(each.getBoundingClientRect()))
    .flatMap(each => [...each.children]).map(part => [part, part.getBoundingClientRect()]);
  for (const [part, box] of parts.filter(([, box]) => isCut(box))) {
    part.classList.add("cut");
    part.classList.toggle("edge", box.right > left && box.left < right);
    part.classList.toggle("left", box.left < left);
  }
}
function draw() {
  const {scrollTop, clientHeight} = $("timeline");
  const first = firstRow(k => tops[k + 1] > scrollTop - 200);
  const stop = firstRow(k => tops[k] > scrollTop + clientHeight + 200);
  $("rows").replaceChildren(...rows.slice(first, stop).map(rowNode));
  hideCutNumbers();
}
function reveal(row) {
  const view = $("timeline"), room = view.clientHeight - $("head").offsetHeight;
  if (tops[row.index] < view.scrollTop || tops[row.index + 1] > view.scrollTop + room)
    view.scrollTop = tops[row.index] - room / 3;
  draw();
  const cell = document.querySelector(".value.chosen")?.getBoundingClientRect(), [left, right] = edges();
  if (!cell || (cell.left >= left && cell.right <= right)) return;
  view.scrollLeft += Math.min(cell.left - left - 9, cell.left < left ? 0 : cell.right + 9 - right);
  draw();
}
// Columns are as wide as their longest value needs, beside the idle columns that it runs on into.
function layOut() {
  const ruler = document.body.appendChild(make("span", "mono", "0".repeat(20)));
  ruler.style.position = "absolute";
  const character = ruler.getBoundingClientRect().width / 20;
  ruler.remove();
  const needs = rows.map(row => {
    const own = units.map(() => 0);
    for (const record of row.records) for (const access of headline(record)) {
      const text = label(record, access) + wholeLanes(lanes(record, access));
      const k = units.indexOf(record.unit);
      own[k] = Math.max(own[k], Math.ceil(text.length * character) + 16);
    }
    return own;
  });
  const widths = units.map(() => 80);
  for (let k = units.length - 1; k >= 0; k--) for (const own of needs) {
    let need = own[k];
    for (let next = k + 1; next < units.length && !own[next]; next++) need -= widths[next];
    widths[k] = Math.max(widths[k], need);
  }
  $("timeline").style.cssText = `--width: ${widths.reduce((sum, each) => sum + each, FIXED)}px;
    --columns: ${FIXED}px ${widths.map(width => `minmax(${width}px, 1fr)`).join(" ")}`;
  if (chosen) reveal(chosen.row); else draw();
}

// ---- The panel of the chosen value: first its links, then its numbers.

const MOST_CHIPS = 16, MOST_GROUPS = 5;
function section(title, nodes) {
  return nodes.length ? [make("section", "", make("h3", "", title), ...nodes)] : [];
}
function folded(items, most, render, wrap = nodes => nodes) {
  const rest = make("details", "", make("summary", "", `and ${items.length - most} more`));
  rest.ontoggle = () => rest.children.length > 1 || rest.append(...wrap(items.slice(most).map(render)));
  return [...wrap(items.slice(0, most).map(render)), ...items.length > most ? [rest] : []];
}
// A chip names the levels in which the PEs at hand differ, and has its PE's colour if that is another.
function chips(records, from) {
  const all = [from.at || pe, ...records.map(r => r.at)].map(levels);
  const varies = level => distinct(all.map(each => each.get(level)).filter(Boolean)).length > 1;
  const first = [..."ncbmp"].findIndex(varies);
  const withCycle = first < 0 || distinct(records.map(r => r.cycle)).length > 1;
  const render = record => {
    const where = [...levels(record.at)].slice(first < 0 ? Infinity : first).flat().join("");
    const cycle = record.cycle !== null && withCycle ? `cycle ${record.cycle}` : "";
    const chip = button("chip", [where, cycle].filter(Boolean).join(" ") || record.unit, () => choose(record));
    chip.title = `${record.row.where}, ${record.unit} ${record.at}`;
    chip.classList.toggle("elsewhere", !agree(record.at, from.at || pe));
    chip.style.setProperty("--hue", 137 * data.pes.findIndex(each => agree(record.at, each)) + 210);
    return chip;
  };
  return folded(records, MOST_CHIPS, render, nodes => [make("div", "chips", ...nodes)]);
}
function statementNode(prefix, position, unit, records, from, remark = "") {
  const {where, source} = statement(position), row = rowAt.get(position);
  const title = `${where}${unit ? `, ${unit}` : ""}`;
  const target = records.find(r => agree(r.at, from.at)) ?? records[0];
  const link = target ? button("link", title, () => choose(target))
    : row ? button("link", title, () => choose(row.itself)) : title;
  return make("div", "origin", ...prefix, link, make("span", "dim", remark), make("div", "mono dim", source),
    ...unit === "MV" || !records.length ? [] : chips(records, from));
}
function originNode(group, record) {
  const {access, share: {kind, position, unit}} = group[0];
  const prefix = [make("b", "mono", access.operand === "MV" ? access.place : access.operand), " \u2190 "];
  if (kind === "input") return make("div", "origin", ...prefix, "an input of the testcase");
  if (kind === "initial") return make("div", "origin", ...prefix, make("span", "bad", "never written"));
  const absent = distinct(group.filter(each => !each.records.length).map(each => each.share.at));
  const remark = kind === "data" ? ", a data line" : kind === "hidden" ? ", which does not name that unit"
    : !rowAt.has(position) ? ", outside the traced range"
    : absent.length ? `; not traced: ${absent.slice(0, 3).join(" ")}${absent.length > 3 ? " and more" : ""}` : "";
  return statementNode(prefix, position, unit, distinct(group.flatMap(each => each.records)), record, remark);
}
function originNodes(record) {
  const groups = grouped(origins(record), ({access, share}) => [access.operand, share.kind, share.position, share.unit].join());
  const nodes = folded(groups, MOST_GROUPS, group => originNode(group, record));
  for (const access of record.reads.filter(each => each.across.length)) {
    const others = partners(record, access), absent = access.across.filter(at => at !== record.at).length - others.length;
    nodes.push(make("div", "origin", make("b", "mono", access.operand), " is also read in",
      ...chips(others, record), make("div", "dim", absent ? `${absent} that are not traced` : "")));
  }
  if (record.reads.some(each => each.more)) nodes.push(make("div", "dim", "and origins beyond the first 64"));
  return nodes;
}
function accessNode(access) {
  const name = access.operand === access.place ? [] : [make("b", "", access.operand), " \u00b7 "];
  const node = make("div", "access", make("div", "mono", ...name, placeNode(access),
    make("span", "dim", access.values ? ` \u00b7 ${access.dtype}` : "")));
  if (access.values) node.append(make("div", "mono", ...tokens(access.values, "lane")));
  node.append(make("div", access.values ? "mono dim" : "mono", ...tokens(access.bits, "bits")));
  if (access.note) node.append(make("div", "", make("i", "", access.note)));
  const partNode = ({part, kind, position, cycle, at}) => make("div", "dim", part +
    (position === null ? (kind === "input" ? "an input" : "never written")
      : `${statement(position).where}${cycle === null ? "" : `, cycle ${cycle} ${at}`}`));
  if (access.shares.length > 1) node.append(...folded(access.shares, 4, partNode));
  return node;
}
function describe(record) {
  const {row, unit, cycle} = record, later = grouped([...readers], r => r.row.position + r.unit);
  const when = [row.where, unit !== "MV" && `step ${row.step}`, cycle !== null && `cycle ${cycle}`, unit];
  $("detail").replaceChildren(
    make("h2", "", `${when.filter(Boolean).join(", ")} ${record.at}`.trimEnd()),
    make("div", "mono", ...sourceNodes(row.source)),
    make("div", "dim", unit ? S[row.summaries[unit]] ?? ""
      : row.records.length ? `The timeline shows what it does in ${pe}.` : "No unit works in this step."),
    ...section("Made from", originNodes(record)),
    ...section("Read later by", folded(later, MOST_GROUPS,
      group => statementNode(["\u2192 "], group[0].row.position, group[0].unit, group, record))),
    ...section("Wrote", record.writes.map(accessNode)),
    ...section("Read", record.reads.map(accessNode)));
  $("detail").scrollTop = 0;
}

// ---- Choosing and moving.

function say(text, isRefusal = false) {
  $("status").textContent = text;
  $("status").classList.toggle("bad", isRefusal);
}
// The keys belong to the timeline again after any control has done its work.
const resume = () => $("timeline").focus({preventScroll: true});
function choose(record, remember = true) {
  if (remember && chosen && chosen !== record) trail.push(chosen);
  $("back").disabled = !trail.length;
  say("");
  chosen = record, producers = sources(record), readers = new Set(laterReaders(record));
  if (!agree(record.at, pe)) $("pe").value = pe = data.pes.find(each => agree(record.at, each));
  const focused = document.activeElement;
  describe(record);
  reveal(record.row);
  for (const node of document.querySelectorAll("#table button"))
    node.classList.toggle("chosen", node.record?.row === record.row && node.record.unit === record.unit);
  if (!focused.isConnected) resume();
}
function firstOf(row) {
  const own = visible(row);
  return own.find(r => r.unit === chosen?.unit) ?? own[0] ?? row.itself;
}
function showPe(name) {
  $("pe").value = pe = name;
  if (search) search.found = [];
  if (!chosen) return draw();
  choose(recordsOf(chosen.row, chosen.unit, chosen.cycle).find(r => agree(r.at, pe)) ?? firstOf(chosen.row));
}
const JUMPS = {
  step: [number => rows.find(row => row.step <= number && number < row.stop), row => row.stop > row.step,
    row => [row.step, row.stop - 1]],
  line: [number => rows.find(row => row.line === number), row => row.line, row => [row.line, row.line]],
};
// Returns whether it went anywhere.
function jump(kind, text) {
  const [exact, counts, extent] = JUMPS[kind], own = rows.filter(counts), number = +text;
  if (!/^\d+$/.test(text)) return say(`A ${kind} is a whole number`, true);
  if (!own.length) return say(`This trace has no ${kind}s`, true);
  const [first, last] = own.map(extent).reduce(([a, b], [c, d]) => [Math.min(a, c), Math.max(b, d)]);
  if (number < first || number > last)
    return say(`There is no ${kind} ${text} here: the trace has ${kind}s ${first} to ${last}`, true);
  const row = exact(number) ?? own.find(each => extent(each)[0] > number);
  choose(firstOf(row));
  if (!exact(number)) say(`Nothing runs on ${kind} ${number}; this is the next, ${kind} ${extent(row)[0]}`);
  return true;
}
// Up and down walk the cycles of one unit, left and right the units of one cycle.
function neighbour(dx, dy) {
  if (!chosen) return rows.length ? firstOf(rows[0]) : undefined;
  if (dx) {
    const level = visible(chosen.row).filter(r => r.cycle === (chosen.cycle ?? r.cycle));
    return level[level.indexOf(chosen) + dx];
  }
  const column = row => visible(row).filter(r => r.unit === chosen.unit), own = column(chosen.row);
  const row = rows[chosen.row.index + dy];
  if (own[own.indexOf(chosen) + dy] || !row) return own[own.indexOf(chosen) + dy];
  const {unit} = firstOf(row);
  return visible(row).filter(r => r.unit === unit).at(dy > 0 ? 0 : -1) ?? row.itself;
}
function move(dx, dy) {
  const next = neighbour(dx, dy);
  if (next) choose(next, false);
}
const otherPe = way => showPe(data.pes.at((data.pes.indexOf(pe) + way) % data.pes.length));
const KEYS = {
  ArrowUp: () => move(0, -1), ArrowDown: () => move(0, 1), ArrowLeft: () => move(-1, 0),
  ArrowRight: () => move(1, 0), Backspace: () => $("back").click(), "[": () => otherPe(-1), "]": () => otherPe(1),
  "/": () => { $("find").focus(); $("find").select(); },
  Enter: event => $("find").value.trim() && find($("find").value.trim(), event.shiftKey ? -1 : 1),
  Escape: () => { $("find").value = ""; say(""); clearSearch(); },
};
document.onkeydown = event => {
  const {key, target} = event;
  if (event.altKey || event.metaKey || event.ctrlKey || !KEYS[key]) return;
  if (key === "Enter" && target.matches("button, summary, select")) return;
  if (target.matches("#step, #line, #find")) {
    if (!["Enter", "Escape", "ArrowUp", "ArrowDown"].includes(key)) return;
    if (key === "Enter" && target.id !== "find") return void (jump(target.id, target.value.trim()) && resume());
  }
  event.preventDefault();
  resume();
  KEYS[key](event);
};

// ---- What `vsm why` says, with its lines as links.

function clueNode([text, lines]) {
  const pieces = text.split(/((?<=\bline |\blines (?:[\ds-]+, )*(?:\d+-)?)\d+)/);
  return make("div", "", ...pieces.map((piece, k) => k % 2 && lines.includes(+piece)
    ? button("link", piece, () => jump("line", piece)) : piece));
}
function explain({status, verdict, summary, table, rows: steps, leftOut, clues}) {
  let next = 1;
  const entries = steps.map(([position, unit, cycle, at, suspect, height]) => {
    const row = rowAt.get(position), own = recordsOf(row, unit, cycle);
    const near = at.length ? at.map(name => own.find(r => agree(r.at, name))).find(Boolean) : own[0];
    const entry = button("", table.slice(next, next += height).join("\n"), () => {
      if (row) choose(near ?? row.itself);
      if (!near) say(row ? `${at[0]} is not traced` : "That line is not in this trace", true);
    });
    if (row && row.behind !== "! ") row.behind = suspect ? "! " : "\u2022 ";
    return Object.assign(entry, {record: near});
  });
  const pointed = clues.flatMap(([, lines]) => lines).map(JUMPS.line[0]).find(Boolean);
  // Transfers after the last step in a PE only carry the value, and seldom are the cause.
  const traced = entries.map(each => each.record).filter(Boolean);
  const start = (traced.find(r => levels(r.at).has("p") && r.unit !== "PE>L1BM") ?? traced[0]) ?? (pointed && firstOf(pointed));
  if (!verdict && !summary.length) return;
  const [value, ...pattern] = summary.map(text => make("div", "", text));
  for (const node of pattern) node.className = "dim";
  if (start) value.append(" ", button("link", "Show", () => choose(start)));
  const list = make("div", "", ...clues.map(clueNode));
  const grid = make("div", "", make("div", "dim", table[0] ?? ""), ...entries, make("div", "dim", leftOut));
  list.id = "clues", grid.id = "table";
  $("verdict").append(make("div", "", make("b", "", verdict), value ?? "", ...pattern), list);
  if (entries.length) $("verdict").append(make("details", "",
    make("summary", "", "The lines behind this value, marked \u2022 below"), grid));
  $("verdict").className = status;
  $("verdict").hidden = false;
  return start;
}

// ---- The start.

document.title = `${data.name} - vsm trace`;
$("name").textContent = data.name;
$("size").textContent = rows.length ? `steps ${rows[0].step} to ${Math.max(rows[0].step, rows.at(-1).stop - 1)}` : "no steps";
$("fault").textContent = data.fault;
$("fault").hidden = !data.fault;
$("pe").append(...data.pes.map(name => new Option(name)));
$("head").append(make("div", "fixed", make("div", "number", "step"), make("div", "number", "line"),
  make("div", "", "source")), ...units.map(unit => {
  const cell = make("div", "cell", unit);
  cell.style.setProperty("--unit", colour(unit));
  return cell;
}));
$("rows").style.height = tops.at(-1) + "px";
$("detail").append(make("h2", "", "Choose a value"),
  make("p", "", "Each cell shows what a unit wrote in cycles 0 to 3. Click a value to see what it " +
    "was made from, and follow the links to the lines that produced those."),
  make("p", "dim", "Lanes in parentheses were kept by a mask."));
$("timeline").onscroll = draw;
$("hex").onchange = layOut;
$("back").onclick = () => { if (trail.length) choose(trail.pop(), false); resume(); };
$("pe").onchange = () => { showPe($("pe").value); resume(); };
for (const id of ["step", "line"]) $(id).onfocus = () => $(id).select();
$("find").oninput = () => search && clearSearch();
layOut();
const start = explain(data.why) ?? (rowAt.has(data.faulted) && firstOf(rowAt.get(data.faulted)));
if (start) choose(start);
// In a notebook's frame, the page may get its size only after this script has run.
let sized = false;
new ResizeObserver(() => {
  if (sized || !$("timeline").clientHeight) return draw();
  sized = true;
  layOut();
}).observe($("timeline"));

// Draws the points, their neighbourhoods and their names. Users' text is only ever set as text.
const SHAPES = {
  core: "M-1,0a1,1 0 1,0 2,0a1,1 0 1,0 -2,0",
  border: "M0,-1.1L1.1,0.85H-1.1Z",
  noise: "M-0.8,-0.8L0.8,0.8M-0.8,0.8L0.8,-0.8",
  unvisited: "M-0.5,0a0.5,0.5 0 1,0 1,0a0.5,0.5 0 1,0 -1,0",
  queued: "M-1.5,-1.5H1.5V1.5H-1.5Z",
};
const colourOf = (label) => label === NOISE ? "var(--faint)"
  : `color-mix(in srgb, ${data.colours[label % data.colours.length]}, white var(--lift))`;

function draw(parent, tag, attributes, text = "") {
  const element = document.createElementNS(picture.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function write(parent, tag, text, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, ...properties }));
}

function drawMarker(parent, kind, label, place, size) {
  const transform = `translate(${place}) scale(${size})`;
  return draw(parent, "path", { d: SHAPES[kind], class: `marker ${kind}`, style: `color:${colourOf(label)}`, transform });
}

// A box is [left, top, right, bottom], in pixels.
const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
const boxAround = ([x, y], wide, high = wide) => [x - wide, y - high, x + wide, y + high];
const isInside = (box, size) => isInView(box.slice(0, 2), size) && isInView(box.slice(2), size);

// Returns the boxes that the names and numbers of the axes take.
function drawGrid(size) {
  const grid = draw(picture, "g", { class: "grid" });
  const boxes = [byId("axis-0"), byId("axis-1")].map(
    ({ offsetLeft: x, offsetTop: y, offsetWidth, offsetHeight }) => [x, y, x + offsetWidth, y + offsetHeight]);
  const corners = [fromPixels([0, size[1]]), fromPixels([size[0], 0])];
  for (const k of [0, 1].filter((axis) => data.axes[axis] !== null)) {
    const step = roundStep(36 / Math.abs(pixelsPerUnit(k)), [1, 2, 5]);
    for (let i = 0; i < 60; i++) {
      const at = Number(((Math.ceil(corners[0][k] / step) + i) * step).toPrecision(14));
      if (at > corners[1][k]) break;
      const [x, y] = toPixels([at, at], size), half = 3.7 * String(at).length;
      draw(grid, "path", { d: k ? `M0,${y}H${size[0]}` : `M${x},0V${size[1]}` });
      const middle = k ? [half + 4, y] : [x, size[1] - 9], box = boxAround(middle, half + 3, 7);
      if (!isInside(box, size) || boxes.some((other) => overlap(box, other))) continue;
      boxes.push(box);
      draw(grid, "text", { x: middle[0], y: middle[1] + 4 }, at);
    }
  }
  return boxes;
}

// Where a tag of half this size may go, nearest first; and the line to it, if it is not adjacent.
function spotsAround(place, half, size, gap) {
  const ways = [[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]];
  return [0, 14, 30, 50, 75, 105].flatMap((extra) => ways.map((way) => {
    const middle = place.map((at, k) => at + way[k] * (half[k] + gap + extra));
    const box = boxAround(middle.map((at, k) => Math.max(half[k], Math.min(at, size[k] - half[k]))), ...half);
    const edge = place.map((at, k) => Math.max(box[k], Math.min(at, box[k + 2])));
    const line = [Math.min, Math.max].flatMap((end) => place.map((at, k) => end(at, edge[k])));
    return { box, line, edge: extra ? edge : null };
  }));
}

// Each name takes the nearest free spot, if possible clear of other points and their lines.
// One that finds none is left out, never overprinted. The chosen go first, and then the largest.
function drawNames(scene, wanted, focus, places, taken, size, gap) {
  const groups = {}; // Points in one place share a tag.
  for (const p of wanted) if (isInView(places[p], size)) (groups[places[p]] ??= []).push(p);
  const tags = Object.values(groups)
    .map((members) => ({ p: members[0], tag: write(byId("names"), "span", listed(scene, members, 4)) }))
    .map(({ p, tag }) => ({ p, tag, half: [tag.offsetWidth / 2 + 1, tag.offsetHeight / 2 + 1] }))
    .sort((a, b) => focus.includes(b.p) - focus.includes(a.p) || b.half[0] * b.half[1] - a.half[0] * a.half[1]);
  const settled = [], isFree = (box, others) => !others.some((other) => overlap(box, other));
  for (const { p, tag, half } of tags) {
    const others = tags.filter((other) => other.p !== p).map((other) => boxAround(places[other.p], gap + 2));
    const shunned = [...others, ...settled.map(({ line }) => line)], names = settled.map(({ box }) => box);
    const free = spotsAround(places[p], half, size, gap).filter(({ box }) => isInside(box, size) && isFree(box, taken));
    const spot = free.find(({ box, line }) => isFree(box, shunned) && isFree(line, names)) ?? free[0];
    if (!spot) {
      tag.remove();
      continue;
    }
    settled.push(spot);
    taken.push(spot.box);
    tag.style.translate = `${spot.box[0] + 1}px ${spot.box[1] + 1}px`;
    if (spot.edge) draw(picture, "path", { d: `M${places[p]}L${spot.edge}`, class: "leader" });
  }
  if (settled.length < tags.length) write(byId("legend"), "span", "Zoom in for more names.");
}

// `current` is the point of the latest step, and `chosen` the one that is asked about.
function drawPicture(scene, { marks, queue, current, chosen }) {
  const size = pictureSize(), places = scene.points.map((p) => toPixels(p.xy, size));
  const everyone = [...places.keys()], isFew = places.length <= data.mostNamed;
  const radius = isFew ? 7 : size[0] > 500 ? 4.5 : 3.5;
  const focus = [...new Set([chosen, current])].filter((p) => p !== null);
  picture.replaceChildren();
  byId("names").replaceChildren();
  const taken = drawGrid(size);
  for (const p of isFew ? everyone : focus) {
    const corners = outline(scene.points[p], scene.eps).map((xy) => toPixels(xy, size));
    const look = { class: focus.includes(p) ? "reach focus" : "reach", style: `color:${colourOf(marks[p].label)}` };
    const hasShape = corners.length && corners.flat().every((at) => Math.abs(at) < 1e7);
    if (hasShape) draw(picture, "polygon", { points: corners.join(" "), ...look });
    if (hasShape && !focus.includes(p)) continue;
    draw(picture, "path", { d: scene.near[p].map((q) => `M${places[p]}L${places[q]}`).join(""), ...look });
  }
  for (const p of queue) drawMarker(picture, "queued", NOISE, places[p], radius);
  marks.forEach(({ kind, label }, p) => {
    const marker = drawMarker(picture, kind, label, places[p], radius);
    marker.dataset.kind = kind;
    draw(marker, "title", {}, `${nameIn(scene, p)}: ${kind}`);
    taken.push(boxAround(places[p], radius + 2));
  });
  for (const p of focus) {
    const [cx, cy] = places[p];
    draw(picture, "circle", { cx, cy, r: radius + 5, class: p === current ? "ring current" : "ring" });
  }
  drawNames(scene, [...new Set([...focus, ...(isFew ? everyone : [])])], focus, places, taken, size, radius + 5);
}

function drawLegends(marks, isStepping) {
  const clusters = clusterCount(marks), colours = data.colours.length;
  function entry(id, kind, label = NOISE, text = kind) {
    const item = write(byId(id), "span", "");
    drawMarker(draw(item, "svg", { width: 20, height: 18 }), kind, label, [9, 9], 5);
    item.append(text);
  }
  for (const id of ["legend", "step-legend"]) byId(id).replaceChildren();
  for (const kind of ["core", "border", "noise"]) entry("legend", kind);
  for (let label = 0; label < Math.min(clusters, colours); label++) {
    const repeats = label + colours < clusters ? `, ${label + colours}, …` : "";
    entry("legend", "core", label, `cluster ${label}${repeats}`);
  }
  if (isStepping) for (const kind of ["unvisited", "queued"]) entry("step-legend", kind);
}

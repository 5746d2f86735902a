// The state of the page, and what each control does to it.
const given = { points: givenPoints, eps: readEps(data.eps), minPts: exact(data.minPts) };
const earlier = []; // The points before each edit.
let scene, stops;
let chosen = null;
let stepsTaken = null; // null shows the result.
let player = null;

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text; // Or it would be read out again.
}

// A box that is being typed in is left alone.
function setValue(input, text) {
  if (input !== document.activeElement) Object.assign(input, { value: text, ariaInvalid: null });
}

function showWhy(marks, queue) {
  const point = scene.points[chosen], [verdict = "", ...reasons] = point ? reason(scene, chosen) : [];
  byId("point").value = chosen ?? "";
  setText("standing", point && stepsTaken !== null ? standing(scene, chosen, marks[chosen], queue) : "");
  setText("question", stepsTaken === null ? "Why?" : "In the end");
  setText("verdict", verdict);
  setText("grounds", point ? reasons.join(" ") : "Click or tap a point to see why it is core, border or noise.");
  setText("neighbourhood", point ? `N(${nameIn(scene, chosen)}) = {${listed(scene, scene.near[chosen], Infinity)}}` : "");
  byId("fields").hidden = byId("delete").disabled = !point;
  if (point) for (const { input, text } of fields) setValue(input, text(point));
}

function showSteps(taken, queue) {
  const count = scene.steps.length;
  Object.assign(byId("scrub"), { max: count + 1, value: stepsTaken ?? count + 1 });
  byId("scrub").ariaValueText = stepsTaken === null ? "Result" : `Step ${stepsTaken} of ${count}`;
  setText("progress", byId("scrub").ariaValueText);
  setText("play", player ? "Pause" : "Play");
  setText("step", stepsTaken === null ? "Press Play or Next to see how this result comes about."
    : taken.length ? narration(scene, taken) : "No point has been visited yet.");
  byId("queue").replaceChildren();
  for (const p of queue) write(byId("queue"), "li", nameIn(scene, p));
}

function show() {
  const taken = scene.steps.slice(0, stepsTaken ?? Infinity), marks = marksAfter(taken, scene.points.length);
  const { point: current = null, queue = [] } = (stepsTaken !== null && taken.at(-1)) || {};
  for (const [id, text] of [["eps", scene.eps.text], ["min-pts", written(scene.minPts)]]) {
    setValue(byId(id), text);
    Object.assign(byId(`${id}-slider`), { max: stops[id].length - 1, value: stops[id].indexOf(text), ariaValueText: text });
  }
  setText("summary", summary(scene));
  byId("undo").disabled = !earlier.length;
  showWhy(marks, queue);
  showSteps(taken, queue);
  drawLegends(scene.marks, stepsTaken !== null);
  drawPicture(scene, { marks, queue, current, chosen });
}

// Clusters anew. While something is being dragged, the sliders keep their values.
function change(changes, { isDragging = false } = {}) {
  const { points, eps, minPts } = { ...scene, ...changes };
  scene = { points, eps, minPts, ...dbscan(points, distance, eps, minPts) };
  if (stepsTaken !== null) stepsTaken = Math.min(stepsTaken, scene.steps.length);
  if (!isDragging) {
    stops = { eps: epsStops(points, eps), "min-pts": minPtsStops(points, minPts) };
    byId("point").length = 1;
    for (const p of points.keys()) byId("point").add(new Option(nameIn(scene, p), p));
  }
  show();
}

function edit(points, toChoose = chosen) {
  earlier.push([scene.points, chosen]);
  chosen = toChoose;
  const size = pictureSize();
  if (chosen !== null && !isInView(toPixels(points[chosen].xy, size), size)) fit({ ...scene, points });
  change({ points });
}

function unusedName() {
  const used = new Set([...givenPoints, ...scene.points].map((p) => p.name));
  const letters = /^\d+$/.test(data.names[0]) ? [] : [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"];
  let number = scene.points.length;
  while (used.has(String(number))) number++;
  return letters.find((letter) => !used.has(letter)) ?? String(number);
}

function addPoint(pixels) {
  if (!data.movable.length) return;
  const point = placed({ name: unusedName(), weight: ONE }, coordinatesAt(pixels));
  edit([...scene.points, point], scene.points.length);
}

function deletePoint() {
  if (chosen !== null) edit(scene.points.toSpliced(chosen, 1), null);
}

const movedTo = (coordinates) => scene.points.with(chosen, placed(scene.points[chosen], coordinates));

// The pixels from a place to each point.
function gapsFrom([x, y]) {
  const size = pictureSize();
  return scene.points.map((p) => toPixels(p.xy, size)).map(([u, v]) => Math.hypot(u - x, v - y));
}

function onTyping(input, complaint, use) {
  input.oninput = () => {
    try {
      use(input.value);
      input.ariaInvalid = null;
      setText(complaint, "");
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      input.ariaInvalid = true;
      setText(complaint, error.message);
    }
  };
  // On leaving, the box goes back to the value in use.
  input.onblur = () => {
    setText(complaint, "");
    show();
  };
}

// ε and min_pts.
for (const [id, key, read] of [["eps", "eps", readEps], ["min-pts", "minPts", readMinPts]]) {
  onTyping(byId(id), "complaint", (text) => change({ [key]: read(text) }));
  byId(`${id}-slider`).oninput = ({ target }) => {
    byId(id).blur();
    change({ [key]: read(stops[id][target.value]) }, { isDragging: true });
  };
}

// The chosen point's coordinates and weight.
function field(name, text, edited) {
  const input = write(write(byId("fields"), "label", isolated(name)), "input", "", { autocomplete: "off" });
  onTyping(input, "point-complaint", (typed) => edit(edited(scene.points[chosen], typed)));
  return { input, text };
}

const fields = data.movable.map(({ name }, k) => field(name, (point) => written(point.coordinates[k]),
  (point, typed) => movedTo(point.coordinates.with(k, readCoordinate(typed, k)))));
if (data.weights) {
  fields.push(field("weight", (point) => written(point.weight),
    (point, typed) => scene.points.with(chosen, { ...point, weight: readWeight(typed) })));
}

// The steps. One past the last is the result.
function goTo(step, { keepsPlaying = false } = {}) {
  stepsTaken = step > scene.steps.length ? null : Math.max(step, 0);
  clearTimeout(player);
  const pause = Math.max(150, Math.min(1400, 30_000 / scene.steps.length));
  player = keepsPlaying && stepsTaken !== null
    ? setTimeout(() => goTo(stepsTaken + 1, { keepsPlaying }), pause) : null;
  show();
}

byId("scrub").oninput = ({ target }) => goTo(Number(target.value));
byId("point").onchange = ({ target }) => {
  chosen = target.value === "" ? null : Number(target.value);
  show();
};

function zoom(factor) {
  view.scale *= factor;
  if (chosen !== null && factor > 1) view.centre = scene.points[chosen].xy;
  show();
}

const buttons = {
  back: () => goTo((stepsTaken ?? scene.steps.length + 1) - 1),
  next: () => goTo((stepsTaken ?? 0) + 1),
  play: () => (player ? goTo(stepsTaken) : goTo((stepsTaken ?? 0) + 1, { keepsPlaying: true })),
  finish: () => goTo(Infinity),
  add() {
    // In the emptiest of some places near the middle.
    const [width, height] = pictureSize(), shares = [0.5, 0.4, 0.6, 0.3, 0.7];
    const rows = data.movable.length > 1 ? shares.map((v) => v * height) : [toPixels([0, 0], [width, height])[1]];
    const places = rows.flatMap((y) => shares.map((u) => [u * width, y]));
    const room = places.map((place) => Math.min(40, ...gapsFrom(place)));
    addPoint(places[room.indexOf(Math.max(...room))]);
    picture.focus();
  },
  delete() {
    deletePoint();
    picture.focus();
  },
  undo() {
    const [points, wasChosen] = earlier.pop();
    chosen = wasChosen;
    change({ points });
    if (!earlier.length) picture.focus();
  },
  reset() {
    fit(given);
    edit(given.points, null);
    change(given);
    goTo(Infinity);
  },
  "zoom-in": () => zoom(1.5),
  "zoom-out": () => zoom(1 / 1.5),
  fit() {
    fit(scene);
    show();
  },
};
for (const [id, action] of Object.entries(buttons)) byId(id).onclick = action;

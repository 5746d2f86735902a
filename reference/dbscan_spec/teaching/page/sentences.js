// The result and the steps, in words. A scene is { points, eps, minPts } with what dbscan gives.

// Unicode's isolates keep a right-to-left name from reordering the sentence around it.
const isolated = (name) => (/^[ -~]*$/.test(name) ? name : `\u2068${name}\u2069`);
const nameIn = (scene, p) => isolated(scene.points[p].name);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const clusterCount = (marks) => Math.max(NOISE, ...marks.map((mark) => mark.label)) + 1;

function listed(scene, members, most) {
  const names = members.slice(0, most).map((p) => nameIn(scene, p)).join(", ");
  return members.length > most ? `${names} and ${members.length - most} more` : names;
}

function summary({ marks }) {
  const counts = ["core", "border", "noise"].map(
    (kind) => `${marks.filter((mark) => mark.kind === kind).length} ${kind}`,
  );
  return `Result: ${counted(clusterCount(marks), "cluster")}; ${counts.join(", ")}`;
}

const distanceIn = ({ points }, p, q) => distance(points[Math.min(p, q)], points[Math.max(p, q)]);

// A rounded distance gets the digits that it needs to be on the right side of ε.
function distanceEquation(scene, p, q) {
  const gap = distanceIn(scene, p, q), side = gap.versus(scene.eps), unit = unitSize(data.unit);
  const left = `d(${nameIn(scene, p)}, ${nameIn(scene, q)})`, size = gap.roughly() / toFloat(unit);
  if (side === 0) return `${left} = ${scene.eps.text}`;
  for (let digits = 3; digits <= 10 && size < Infinity; digits++) {
    const rounded = Number(size.toPrecision(digits)), radius = radiusOf(times(exact(rounded), unit));
    if (compare(radius.square, scene.eps.square) !== side) continue;
    return `${left} ${gap.versus(radius) ? "≈" : "="} ${rounded}${data.unit ? ` ${data.unit}` : ""}`;
  }
  return `${left} ${side < 0 ? "<" : ">"} ε`;
}

function density(scene, p) {
  const count = scene.near[p].length;
  const holds = count === 1 ? "only itself" : `${count} points, itself included`;
  const weight = data.weights ? `, with a total weight of ${written(scene.weights[p])}` : "";
  const versus = scene.marks[p].kind === "core" ? "at least" : "below";
  return `Its neighbourhood holds ${holds}${weight}: ${versus} min_pts = ${written(scene.minPts)}.`;
}

// The kind of p, then the reasons for it.
function reason(scene, p) {
  const { marks, near } = scene, { kind, label } = marks[p], name = nameIn(scene, p);
  const subject = /^\d+$/.test(name) ? `Point ${name}` : name;
  const isCore = (q) => marks[q].kind === "core";
  if (kind === "core") return [`${subject} is a core point of cluster ${label}.`, density(scene, p)];
  if (kind === "noise") {
    const gap = (q) => distanceIn(scene, p, q).roughly();
    const [q] = [...marks.keys()].filter((q) => isCore(q) && gap(q) < Infinity).sort((a, b) => gap(a) - gap(b));
    const nearest = q === undefined ? "" : `; the nearest is at ${distanceEquation(scene, p, q)}`;
    return [`${subject} is noise.`, density(scene, p), `No core point is within ε of it${nearest}.`];
  }
  const cores = near[p].filter(isCore).sort((a, b) => marks[a].label - marks[b].label);
  const [own, ...others] = cores.filter((q, k) => marks[q].label !== marks[cores[k - 1]]?.label);
  return [
    `${subject} is a border point of cluster ${label}.`,
    density(scene, p),
    `But core point ${nameIn(scene, own)} is within ε: ${distanceEquation(scene, p, own)}.`,
    ...others.map((q) => `So is core point ${nameIn(scene, q)} of cluster ${marks[q].label}, ` +
      `which ${name} could join just as validly.`),
  ];
}

// Where p stands part of the way through the algorithm.
function standing(scene, p, { kind, label }, queue) {
  const now = queue.includes(p) ? "is waiting in the queue"
    : kind === "unvisited" ? "has not been visited"
    : kind === "noise" ? "is marked as noise" : `is in cluster ${label}`;
  return `At this step, ${nameIn(scene, p)} ${now}.`;
}

function narration(scene, taken) {
  const { action, point, label, queue } = taken.at(-1), before = taken.slice(0, -1);
  const name = nameIn(scene, point), isCore = action === "start" || action === "expand";
  const size = data.weights
    ? `weight ${written(scene.weights[point])}` : counted(scene.near[point].length, "point");
  const test = `${size} within ε, so ${isCore ? "core" : "not core"}`;
  const fresh = queue.filter((q) => !before.at(-1)?.queue.includes(q));
  const queued = fresh.length ? `Queue ${listed(scene, fresh, 6)}.` : "It has no new neighbour to queue.";
  const undone = before.some((step) => step.point === point) ? ", noise no longer" : "";
  return {
    "mark-noise": `Visit ${name}: ${test}. It is noise for now.`,
    start: `Visit ${name}: ${test}. Start cluster ${label}. ${queued}`,
    expand: `Take ${name}: ${test}. It joins cluster ${label}. ${queued}`,
    attach: `Take ${name}: ${test}. It joins cluster ${label} as a border point${undone}.`,
  }[action];
}

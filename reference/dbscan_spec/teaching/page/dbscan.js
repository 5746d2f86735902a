// DBSCAN, as in definitions/queue_algorithm.py. The tests hold the two to the same steps.
const NOISE = -1;

// N(p) for every point, in input order. Each point is its own neighbour.
function neighbourhoods(points, distance, eps) {
  const near = points.map(() => []);
  points.forEach((point, p) => {
    for (let q = 0; q < p; q++) {
      if (distance(points[q], point).versus(eps) > 0) continue;
      near[p].push(q);
      near[q].push(p);
    }
    near[p].push(p);
  });
  return near;
}

// What is done with each point, and the queue afterwards. No point is queued twice.
function queueSteps(near, isCore) {
  const steps = [], reached = new Set(), queue = [];
  const record = (action, point, label) => steps.push({ action, point, label, queue: [...queue] });
  function queueNeighbours(p) {
    const fresh = near[p].filter((q) => !reached.has(q));
    fresh.forEach((q) => reached.add(q));
    queue.push(...fresh);
  }
  let label = NOISE;
  for (const p of near.keys()) {
    if (reached.has(p)) continue;
    if (!isCore[p]) {
      record("mark-noise", p, NOISE);
      continue;
    }
    label += 1;
    reached.add(p);
    queueNeighbours(p);
    record("start", p, label);
    while (queue.length) {
      const q = queue.shift();
      if (isCore[q]) queueNeighbours(q);
      record(isCore[q] ? "expand" : "attach", q, label);
    }
  }
  return steps;
}

// Each point's kind and label once these steps are taken.
function marksAfter(steps, count) {
  const kinds = { "mark-noise": "noise", start: "core", expand: "core", attach: "border" };
  const marks = Array(count).fill({ kind: "unvisited", label: NOISE });
  for (const { action, point, label } of steps) marks[point] = { kind: kinds[action], label };
  return marks;
}

function dbscan(points, distance, eps, minPts) {
  const near = neighbourhoods(points, distance, eps);
  const weights = near.map((members) => members.map((q) => points[q].weight).reduce(plus));
  const steps = queueSteps(near, weights.map((weight) => compare(weight, minPts) >= 0));
  return { near, weights, steps, marks: marksAfter(steps, points.length) };
}

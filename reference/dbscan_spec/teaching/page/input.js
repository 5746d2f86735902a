// What was written into the page, and what a reader may type.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// Numbers come as float64 bytes, but for those that no float means.
function unpacked({ floats, others }) {
  const bytes = new DataView(Uint8Array.from(atob(floats), (c) => c.charCodeAt(0)).buffer);
  return (at) => exact(others[at] ?? bytes.getFloat64(8 * at, true));
}

const givenNumber = unpacked(data.numbers);
const distance = remembering(
  METRICS[data.metric] ?? lookedUp((i, j) => givenNumber((j * (j - 1)) / 2 + i)),
);
const givenPoints = data.names.map((name, row) => ({
  name,
  row,
  xy: data.xy[row],
  weight: exact(data.weights?.[row] ?? 1),
  ...vectorOf(Array.from({ length: data.dimensions }, (_, k) => givenNumber(row * data.dimensions + k))),
}));
const unitSize = (unit) => (unit ? exact(data.metresPerUnit[unit]) : ONE);
sphereRadius = unitSize("rad");

// Each reader throws a RangeError that says what to type.
function readNumber(text, advice, isAllowed = () => true) {
  const x = exact(text);
  if (x && Number.isFinite(toFloat(x)) && isAllowed(x)) return x;
  throw new RangeError(advice + (text.includes(",") ? " Write decimals with a point." : ""));
}

function readEps(text) {
  const takesRoots = data.metric === "euclidean";
  const examples = data.unit ? "500 m or 1.5 km" : takesRoots ? "1.5 or sqrt(13)" : "0.5";
  const read = (part) => readNumber(part, `ε must be 0 or more, such as ${examples}.`, (x) => x.n >= 0n);
  const root = takesRoots && /^\s*(?:sqrt|√)\s*(?:\((.*)\)|([\d.]+))\s*$/i.exec(text);
  if (root) {
    const square = read(root[1] ?? root[2]);
    return { square, text: `√${written(square)}`.replace(/√(.*[e/].*)/, "√($1)") };
  }
  const withUnit = data.unit && /^(.*?)(m|km|rad)\s*$/.exec(text.toLowerCase());
  const [, amount, unit] = withUnit || [text, text, data.unit];
  const value = read(amount);
  return { ...radiusOf(times(value, unitSize(unit))), text: written(value) + (unit ? ` ${unit}` : "") };
}

const readMinPts = (text) =>
  readNumber(text, "min_pts must be a whole number, 1 or more.", ({ n, d }) => n > 0n && n % d === 0n);
const readWeight = (text) => readNumber(text, "A weight must be a number, 0 or more.", (x) => x.n >= 0n);

function readCoordinate(text, k) {
  const { name, limit } = data.movable[k], range = limit ? ` from -${limit} to ${limit}` : "";
  const isAllowed = (x) => Math.abs(toFloat(x)) <= (limit ?? 1e100);
  return readNumber(text, `${isolated(name)} must be a number${range}.`, isAllowed);
}

// Round numbers from low to high, and one beyond each. They thin out as they grow.
function roundNumbers(low, high) {
  const numbers = [];
  for (let e = Math.floor(Math.log10(low)) - 2; e <= Math.log10(high); e++) {
    for (let m = 10; m < 100; m += m < 20 ? 1 : m < 50 ? 2 : 5) numbers.push(Number(`${m}e${e}`));
  }
  const isKept = (x, k) => !(numbers[k + 1] < low) && !(numbers[k - 1] >= high) && x < Infinity;
  return numbers.filter(isKept);
}

// The sliders' values, as text. For ε: 0, then from the nearest pair to the farthest.
function epsStops(points, eps) {
  const unit = toFloat(unitSize(data.unit)), now = floatRoot(eps.square) / unit;
  const gaps = points.flatMap((p, k) => points.slice(0, k).map((q) => distance(q, p).roughly() / unit));
  const sizes = [now, ...gaps].filter((x) => x > 0 && x < Infinity).sort((a, b) => a - b);
  const high = sizes.at(-1) ?? 1, low = Math.max(sizes[0] ?? 1, Math.min(high / 1e3, now || high), 1e-320);
  const stops = [0, ...roundNumbers(Math.min(low, high / 10 || low), high)].map((x) => readEps(String(x)));
  return withStop(stops, eps, (a, b) => compare(a.square, b.square)).map((stop) => stop.text);
}

// For min_pts: from 1 to where no point can be core.
function minPtsStops(points, minPts) {
  const most = Math.min(toFloat(points.map((p) => p.weight).reduce(plus, ONE)), 1e15);
  return withStop(roundNumbers(1, most).filter(Number.isInteger).map(exact), minPts, compare).map(written);
}

const withStop = (stops, own, order) => [...stops.filter((stop) => order(stop, own)), own].sort(order);

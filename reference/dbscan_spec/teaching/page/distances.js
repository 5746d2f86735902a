// The metrics. Each takes two points and gives their distance as { versus, roughly }:
// versus(radius) is -1, 0 or 1 and decides; roughly() is a float, only ever shown.

// A radius that is a square root has only its square.
const radiusOf = (value) => ({ value, square: times(value, value) });

// Coordinates as whole numbers over one denominator, which keeps long sums quick.
function vectorOf(coordinates) {
  const d = coordinates.reduce((common, x) => lcm(common, x.d), 1n);
  return { coordinates, d, wholes: coordinates.map((x) => x.n * (d / x.d)) };
}

const total = (wholes) => wholes.reduce((a, b) => a + b, 0n);
const dot = (u, v) => total(u.map((x, k) => x * v[k]));

function rootOf(square) {
  return { versus: (radius) => compare(square, radius.square), roughly: () => floatRoot(square) };
}

const norm = (squaredLength) => (p, q) => {
  const gaps = p.wholes.map((x, k) => abs(x * q.d - q.wholes[k] * p.d));
  return rootOf(ratio(squaredLength(gaps), (p.d * q.d) ** 2n));
};

// Compares cos·|cos|, which needs no root. A zero vector is at 1 from every other point.
function cosine({ wholes: u }, { wholes: v }) {
  const product = dot(u, v), signed = ratio(product * abs(product), dot(u, u) * dot(v, v) || 1n);
  return {
    versus({ value: { n, d } }) {
      return compare(ratio((d - n) * abs(d - n), d * d), signed);
    },
    roughly() {
      const more = 1 + floatRoot(ratio(abs(signed.n), signed.d));
      return product > 0n ? toFloat(minus(ONE, signed)) / more : more;
    },
  };
}

// Sines in whole multiples of 2^-BITS: fine enough for the square of the smallest float.
const BITS = 2600n;
const fixed = ({ n, d }) => (n << BITS) / d;

function sine(x) {
  const square = (x * x) >> BITS;
  let sum = 0n;
  for (let term = x, k = 2n; term; k += 2n) {
    sum += term;
    term = -((term * square) >> BITS) / (k * (k + 1n));
  }
  return sum;
}

// Adding its sine to a guess at π triples the digits that are right.
const PI = Array(8).fill().reduce((x) => x + sine(x), 3n << BITS);
// In metres. input.js replaces it with the radius of the page's problem.
let sphereRadius = exact("6371008.8");

// Metres between (latitude, longitude) pairs. Floats decide a pair that is a millimetre or more
// from the radius. A nearer one is decided to 60 digits, as in the reference.
const haversine = (radiansPerAngle) => (p, q) => {
  const [a, u, b, v] = [...p.coordinates, ...q.coordinates].map(
    ({ n, d }) => ((n * radiansPerAngle) / d) % (2n * PI),
  );
  const float = (x) => Number(x >> (BITS - 200n)) / 2 ** 200;
  const cosines = Math.cos(float(a)) * Math.cos(float(b)), east = float(u - v) / 2;
  // The second leg is the way to the antipode, which keeps far pairs as accurate as near ones.
  const legs = [[a - b, Math.sin(east)], [a + b, Math.cos(east)]].map(([north, across]) =>
    Math.sqrt(Math.abs(Math.sin(float(north) / 2) ** 2 + cosines * across ** 2)));
  const metres = 2 * toFloat(sphereRadius) * Math.atan2(...legs);
  return {
    roughly: () => metres,
    versus(radius) {
      radius.float ??= toFloat(radius.value);
      if (Math.abs(metres - radius.float) >= 0.001) return Math.sign(metres - radius.float);
      if (a === b && u === v) return -sign(radius.value.n);
      const angle = fixed(over(radius.value, sphereRadius));
      if (angle > PI) return -1;
      const halved = (x) => sine(x / 2n) ** 2n >> BITS, cos = (x) => sine(PI / 2n - x);
      const measure = abs(halved(a - b) + ((cos(a) * cos(b) * halved(u - v)) >> (2n * BITS)));
      const limit = halved(angle), roundingOfSines = 1n << 64n;
      return abs(measure - limit) <= limit / 10n ** 60n + roundingOfSines ? 0 : sign(measure - limit);
    },
  };
};

// entry(i, j) is a ratio, or null for a pair that is farther than any radius.
const lookedUp = (entry) => (p, q) => {
  const x = entry(p.row, q.row);
  return x ? rootOf(times(x, x)) : { versus: () => 1, roughly: () => Infinity };
};

const METRICS = {
  euclidean: norm((gaps) => dot(gaps, gaps)),
  manhattan: norm((gaps) => total(gaps) ** 2n),
  chebyshev: norm((gaps) => gaps.reduce((a, b) => (a > b ? a : b), 0n) ** 2n),
  cosine,
  haversine: haversine(PI / 180n),
  haversineInRadians: haversine(1n << BITS),
};

// A point is never changed, only replaced, so each pair need be measured only once.
function remembering(metric) {
  const known = new WeakMap();
  return (p, q) => {
    const row = known.get(p) ?? known.set(p, new WeakMap()).get(p);
    return row.get(q) ?? row.set(q, metric(p, q)).get(q);
  };
}

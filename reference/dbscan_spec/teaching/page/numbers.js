// Exact numbers. A ratio is { n, d }: two BigInts, with d above 0.
const ratio = (n, d = 1n) => ({ n, d });
const ZERO = ratio(0n), ONE = ratio(1n);
const abs = (n) => (n < 0n ? -n : n);
const sign = (n) => (n > 0n) - (n < 0n);
const gcd = (a, b) => (b ? gcd(b, a % b) : abs(a));
const lcm = (a, b) => (a / gcd(a, b)) * b;
const times = (a, b) => ratio(a.n * b.n, a.d * b.d);
const over = (a, positive) => ratio(a.n * positive.d, a.d * positive.n);
const minus = (a, b) => plus(a, ratio(-b.n, b.d));
const compare = (a, b) => sign(a.n * b.d - b.n * a.d);

function plus(a, b) {
  const d = lcm(a.d, b.d);
  return ratio(a.n * (d / a.d) + b.n * (d / b.d), d);
}

// Reads 0.6, -2e3 or 1/3; anything else gives null. A float means its shortest decimal.
function exact(value) {
  const text = String(value).trim().replace("−", "-");
  const fraction = /^(-?\d+)\/(0*[1-9]\d*)$/.exec(text);
  if (fraction) return ratio(BigInt(fraction[1]), BigInt(fraction[2]));
  const decimal = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d{1,3}))?$/i.exec(text);
  if (!decimal) return null;
  const [, signum, whole, tail, exponent = 0] = decimal;
  const n = BigInt(signum + whole + tail), shift = BigInt(exponent - tail.length);
  return shift < 0n ? ratio(n, 10n ** -shift) : ratio(n * 10n ** shift);
}

// [m, e], where x is about m × 10^e and e is even. Unlike a float, it cannot overflow.
function scientific({ n, d }) {
  const e = 2 * Math.floor((String(n).length - String(d).length) / 2) - 20;
  return [e < 0 ? (n * 10n ** BigInt(-e)) / d : n / (d * 10n ** BigInt(e)), e];
}

const toFloat = (x) => Number(scientific(x).join("e"));

function floatRoot(x) {
  const [m, e] = scientific(x);
  return Number(`${Math.round(Math.sqrt(Number(m) * 1e12))}e${e / 2 - 6}`);
}

// Every digit: a decimal if there is one, or else a fraction.
function written(x) {
  if (compare(exact(toFloat(x)) ?? ZERO, x) === 0) return String(toFloat(x));
  for (let places = 0, n = abs(x.n); places <= 4 * String(x.d).length; places++, n *= 10n) {
    if (n % x.d) continue;
    const digits = String(n / x.d).padStart(places + 1, "0"), cut = digits.length - places;
    return (x.n < 0n ? "-" : "") + digits.slice(0, cut) + (places ? "." : "") + digits.slice(cut);
  }
  return `${x.n / gcd(x.n, x.d)}/${x.d / gcd(x.n, x.d)}`;
}

// The multiple of step that is nearest to x.
function snapped(x, step) {
  const { n, d } = over(x, step);
  return times(ratio((2n * n + BigInt(sign(n)) * d) / (2n * d)), step);
}

// Between coordinates, the plane that is drawn, and pixels.
const picture = byId("picture");
const view = { centre: [0, 0], scale: 1 }; // The scale is in pixels to one unit of x.
const onTheGlobe = Boolean(data.unit);
const DEGREE = Math.PI / 180;

const pictureSize = () => [picture.clientWidth, picture.clientHeight];
const pixelsPerUnit = (axis) => (axis ? -view.scale * data.aspect : view.scale);
const toPixels = (xy, size) => xy.map((at, k) => size[k] / 2 + (at - view.centre[k]) * pixelsPerUnit(k));
const fromPixels = (pixels) =>
  pixels.map((at, k) => view.centre[k] + (at - pictureSize()[k] / 2) / pixelsPerUnit(k));
const isInView = (pixels, size) => pixels.every((at, k) => at >= 0 && at <= size[k]);

// The smallest of these multiples of a power of ten that is at least x.
function roundStep(x, multiples) {
  const e = Math.floor(Math.log10(x));
  return [...multiples, 10].map((m) => Number(`${m}e${e}`)).find((step) => step >= x) ?? x;
}

// The corners of N(p) in the plane; none if it has no shape there.
function outline({ xy: [x, y] }, eps) {
  const radius = floatRoot(eps.square);
  if (!onTheGlobe) return data.unitBall.map(([u, v]) => [x + u * radius, y + v * radius]);
  const arc = radius / toFloat(sphereRadius), latitude = y * DEGREE, { sin, cos } = Math;
  if (Math.abs(latitude) + arc >= Math.PI / 2) return [];
  return Array.from({ length: 72 }, (_, k) => {
    const bearing = 5 * k * DEGREE;
    const height = sin(latitude) * cos(arc) + cos(latitude) * sin(arc) * cos(bearing);
    const out = cos(latitude) * cos(arc) - sin(latitude) * sin(arc) * cos(bearing);
    return [x + Math.atan2(sin(arc) * sin(bearing), out) / DEGREE, Math.asin(height) / DEGREE];
  });
}

// Shows every point, and the neighbourhoods too unless they dwarf the points.
function fit({ points, eps }) {
  if (!points.length) return Object.assign(view, { centre: [0, 0], scale: 50 });
  function frame(corners) {
    const ends = [0, 1].map((k) => [Math.min, Math.max].map((end) => end(...corners.map((xy) => xy[k]))));
    const scales = ends.map(([low, high], k) =>
      Math.max(pictureSize()[k] - 64, 10) / ((high - low) * (k ? data.aspect : 1)));
    return { centre: ends.map(([low, high]) => (low + high) / 2), scale: Math.min(...scales) };
  }
  const bare = frame(points.map((p) => p.xy));
  const roomy = frame(points.flatMap((p) => [p.xy, ...outline(p, eps)]));
  Object.assign(view, roomy.scale > 0 && bare.scale === Infinity ? roomy : bare);
  if (roomy.scale > 0) view.scale = Math.min(view.scale, Math.max(roomy.scale, view.scale / 1.5));
  if (view.scale === Infinity) view.scale = 50;
}

// Moved points land on multiples of this: a short decimal, a few pixels long.
function snapStep(k) {
  const { axis, stretch } = data.movable[k];
  return exact(roundStep(5 / Math.abs(pixelsPerUnit(axis) * stretch), [1, 5]));
}

function snappedCoordinate(x, k) {
  const { limit } = data.movable[k], rounded = snapped(x, snapStep(k));
  return limit && Math.abs(toFloat(rounded)) > limit ? exact(sign(rounded.n) * limit) : rounded;
}

function coordinatesAt(pixels) {
  const xy = fromPixels(pixels);
  return data.movable.map(({ axis, stretch, origin }, k) =>
    snappedCoordinate(plus(exact(origin), exact(xy[axis] / stretch)), k));
}

// The point, with these coordinates.
function placed(point, coordinates) {
  const xy = [0, 0];
  data.movable.forEach(({ axis, stretch, origin }, k) => {
    xy[axis] = toFloat(minus(coordinates[k], exact(origin))) * stretch;
  });
  if (onTheGlobe) xy[0] += 360 * Math.round((view.centre[0] - xy[0]) / 360);
  return { ...point, xy, ...vectorOf(coordinates) };
}

// Mouse, finger and keys on the picture. Then the page starts.
let grip = null; // What is held, from the press until the release.

function pixelsOf({ clientX, clientY }) {
  const { left, top } = picture.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

// The nearest point within a fingertip.
function pointAt(event) {
  const gaps = gapsFrom(pixelsOf(event)), least = Math.min(...gaps);
  if (least > (event.pointerType === "touch" ? 26 : 16)) return null;
  return gaps[chosen] === least ? chosen : gaps.indexOf(least);
}

picture.onpointerdown = (event) => {
  if (event.button || !event.isPrimary) return;
  const p = pointAt(event), holdsPoint = p !== null && data.movable.length > 0;
  picture.focus({ preventScroll: true });
  picture.setPointerCapture(event.pointerId);
  const place = holdsPoint ? toPixels(scene.points[p].xy, pictureSize()) : null;
  grip = { p, place, start: pixelsOf(event), centre: view.centre, hasMoved: false };
  chosen = p ?? chosen;
  show();
};

picture.onpointermove = (event) => {
  if (!grip) picture.style.cursor = pointAt(event) === null ? "" : data.movable.length ? "grab" : "pointer";
  if (!grip || !event.isPrimary) return;
  const shift = pixelsOf(event).map((at, k) => at - grip.start[k]);
  if (!grip.hasMoved && Math.hypot(...shift) < 5) return; // A tap that wobbles moves nothing.
  if (grip.place) {
    if (!grip.hasMoved) earlier.push([scene.points, chosen]);
    const pixels = grip.place.map((at, k) => Math.max(8, Math.min(at + shift[k], pictureSize()[k] - 8)));
    change({ points: movedTo(coordinatesAt(pixels)) }, { isDragging: true });
  } else {
    view.centre = grip.centre.map((at, k) => at - shift[k] / pixelsPerUnit(k));
    show();
  }
  grip.hasMoved = true;
};

picture.onpointerup = picture.onpointercancel = (event) => {
  if (!grip || !event.isPrimary) return;
  const { hasMoved, p } = grip;
  grip = null;
  if (!hasMoved) chosen = p;
  change({});
  if (!hasMoved && p !== null) byId("reason").scrollIntoView({ block: "nearest" });
};

picture.ondblclick = (event) => {
  if (pointAt(event) === null) addPoint(pixelsOf(event));
};

picture.onkeydown = (event) => {
  if (grip || event.ctrlKey || event.metaKey || event.altKey) return;
  const [axis, way] = { ArrowLeft: [0, -1n], ArrowRight: [0, 1n], ArrowDown: [1, -1n], ArrowUp: [1, 1n] }[event.key] ?? [];
  const k = data.movable.findIndex((coordinate) => coordinate.axis === axis), count = scene.points.length;
  if (k >= 0 && chosen !== null) {
    const { coordinates } = scene.points[chosen];
    const x = plus(coordinates[k], times(snapStep(k), ratio(event.shiftKey ? 10n * way : way)));
    edit(movedTo(coordinates.with(k, snappedCoordinate(x, k))));
  } else if (event.key === "Delete" || event.key === "Backspace") {
    deletePoint();
  } else if ((event.key === "Enter" || event.key === " ") && count) {
    chosen = event.shiftKey ? (chosen || count) - 1 : ((chosen ?? -1) + 1) % count;
    show();
  } else {
    return;
  }
  event.preventDefault();
};

for (const element of document.querySelectorAll(".if-movable")) element.hidden = !data.movable.length;
data.axes.forEach((name, k) => setText(`axis-${k}`, name === null ? "" : `${isolated(name)} ${"→↑"[k]}`));
fit(given);
change(given);
new ResizeObserver(buttons.fit).observe(picture);

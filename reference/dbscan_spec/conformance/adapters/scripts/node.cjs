// JSON lines for the packages on npm: node node.cjs PACKAGE [version]
const { createRequire } = require("node:module");
const path = require("node:path");
const readline = require("node:readline");

// Resolve packages as the user's own script would: upwards from the working directory, then NODE_PATH.
const load = createRequire(path.join(process.cwd(), "script.js"));
const EARTH_RADIUS = 6371008.8;

// For a package that has no Euclidean distance of its own.
const euclidean = (p, q) => Math.sqrt(p.reduce((sum, x, i) => sum + (x - q[i]) ** 2, 0));

const adapters = {
  "@turf/clusters-dbscan"({ clustersDbscan }, { points, eps, min_pts }) {
    if (points.some(([, longitude]) => Math.abs(longitude) > 180)) {
      return { unsupported: "GeoJSON's longitudes stop at ±180" };
    }
    const features = points.map(([latitude, longitude]) => ({
      type: "Feature",
      properties: {},
      geometry: { type: "Point", coordinates: [longitude, latitude] },
    }));
    const options = { units: "meters", minPoints: min_pts };
    const result = clustersDbscan({ type: "FeatureCollection", features }, eps, options);
    return {
      labels: result.features.map(({ properties }) => properties.cluster ?? null),
      core: result.features.map(({ properties }) => properties.dbscan === "core"),
    };
  },

  "density-clustering"({ DBSCAN }, { points, eps, min_pts }) {
    const model = new DBSCAN();
    return { clusters: model.run(points, eps, min_pts), noise: model.noise };
  },

  "@cdxoo/dbscan"(dbscan, { points, eps, min_pts }) {
    const options = { epsilon: eps, minimumPoints: min_pts, distanceFunction: euclidean };
    return dbscan({ dataset: points, ...options });
  },

  sdbscan(sdbscan, { points, eps, min_pts }) {
    // Its clusters contain the input arrays themselves, so points are matched by identity.
    const positions = new Map(points.map((point, position) => [point, position]));
    const listed = (members) => members.map((point) => positions.get(point));
    const { clusters, noise } = sdbscan(points, eps, min_pts);
    return { clusters: clusters.map(({ data }) => listed(data)), noise: listed(noise) };
  },

  jdbscan(jDBSCAN, { points, eps, min_pts, metric }) {
    const model = jDBSCAN().minPts(min_pts).distance(metric.toUpperCase());
    if (metric === "haversine") {
      // It measures in kilometres, on a sphere of radius 6371.
      model.eps((eps / EARTH_RADIUS) * 6371);
      model.data(points.map(([latitude, longitude]) => ({ location: { latitude, longitude } })));
    } else {
      model.eps(eps).data(points.map(([x, y]) => ({ x, y })));
    }
    return { labels: model() };
  },
};

const [name, flag] = process.argv.slice(2);
const library = load(name);
if (flag) {
  console.log(load(`${name}/package.json`).version);
} else {
  readline.createInterface({ input: process.stdin }).on("line", (line) => {
    let answer;
    try {
      answer = adapters[name](library, JSON.parse(line));
    } catch (error) {
      answer = { error: String(error) };
    }
    console.log(JSON.stringify(answer));
  });
}

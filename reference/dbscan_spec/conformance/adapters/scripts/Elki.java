// JSON lines for ELKI 0.7: java Elki.java [version]

import com.google.gson.Gson;
import de.lmu.ifi.dbs.elki.algorithm.clustering.DBSCAN;
import de.lmu.ifi.dbs.elki.data.NumberVector;
import de.lmu.ifi.dbs.elki.data.type.TypeUtil;
import de.lmu.ifi.dbs.elki.database.StaticArrayDatabase;
import de.lmu.ifi.dbs.elki.database.ids.DBIDRange;
import de.lmu.ifi.dbs.elki.database.relation.Relation;
import de.lmu.ifi.dbs.elki.datasource.ArrayAdapterDatabaseConnection;
import de.lmu.ifi.dbs.elki.distance.distancefunction.*;
import de.lmu.ifi.dbs.elki.distance.distancefunction.geo.LatLngDistanceFunction;
import de.lmu.ifi.dbs.elki.distance.distancefunction.minkowski.*;
import de.lmu.ifi.dbs.elki.math.geodesy.SphericalHaversineEarthModel;
import java.io.*;
import java.util.*;

public class Elki {
    static class Request { double[][] points; double eps; int min_pts; String metric; }

    static final double EARTH_RADIUS = 6371008.8;
    static final Map<String, DistanceFunction<NumberVector>> METRICS = Map.of(
        "euclidean", EuclideanDistanceFunction.STATIC,
        "manhattan", ManhattanDistanceFunction.STATIC,
        "chebyshev", MaximumDistanceFunction.STATIC,
        "cosine", CosineDistanceFunction.STATIC,
        "haversine", new LatLngDistanceFunction(SphericalHaversineEarthModel.STATIC));

    static Integer[] labels(Request request) {
        double eps = request.eps;
        if (request.metric.equals("haversine")) {  // The same angle, on ELKI's sphere.
            eps = eps / EARTH_RADIUS * SphericalHaversineEarthModel.EARTH_RADIUS;
        }
        var database = new StaticArrayDatabase(
            new ArrayAdapterDatabaseConnection(request.points), null);
        database.initialize();
        Relation<NumberVector> points = database.getRelation(TypeUtil.NUMBER_VECTOR_FIELD);
        var clusters = new DBSCAN<>(METRICS.get(request.metric), eps, request.min_pts)
            .run(points).getAllClusters();
        var labels = new Integer[request.points.length];
        for (int label = 0; label < clusters.size(); label++) {
            for (var id = clusters.get(label).getIDs().iter(); id.valid(); id.advance()) {
                int p = ((DBIDRange) points.getDBIDs()).getOffset(id);
                if (labels[p] != null) throw new Error("point " + p + " is listed twice");
                labels[p] = clusters.get(label).isNoise() ? -1 : label;
            }
        }
        if (Arrays.asList(labels).contains(null)) throw new Error("a point is not listed");
        return labels;
    }

    public static void main(String[] arguments) {
        if (arguments.length > 0) {
            System.out.println(DBSCAN.class.getPackage().getImplementationVersion());
            return;
        }
        var answers = System.out;
        System.setOut(System.err);  // ELKI logs to standard output.
        var gson = new Gson();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            Object answer;
            try {
                answer = Map.of("labels", labels(gson.fromJson(line, Request.class)));
            } catch (RuntimeException | Error error) {
                answer = Map.of("error", error.toString());
            }
            answers.println(gson.toJson(answer));
        });
    }
}

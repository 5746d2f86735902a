// JSON lines for Apache Commons Math 3: java CommonsMath.java DoublePoint|Clusterable [version]

import com.google.gson.Gson;
import java.io.*;
import java.util.*;
import org.apache.commons.math3.ml.clustering.*;
import org.apache.commons.math3.ml.distance.*;

public class CommonsMath {
    static class Request { double[][] points; double eps; int min_pts; String metric; }

    static final Map<String, DistanceMeasure> METRICS = Map.of(
        "euclidean", new EuclideanDistance(),
        "manhattan", new ManhattanDistance(),
        "chebyshev", new ChebyshevDistance());

    static Integer[] labels(Request request, boolean plain) {
        var points = new ArrayList<Clusterable>();
        // By identity, since duplicates are equal as DoublePoints.
        var positions = new IdentityHashMap<Clusterable, Integer>();
        for (double[] coordinates : request.points) {
            Clusterable point = plain ? () -> coordinates : new DoublePoint(coordinates);
            positions.put(point, points.size());
            points.add(point);
        }
        var clusters = new DBSCANClusterer<Clusterable>(
            request.eps, request.min_pts, METRICS.get(request.metric)).cluster(points);
        var labels = new Integer[points.size()];  // Noise is in no cluster, and stays null.
        for (int label = 0; label < clusters.size(); label++) {
            for (Clusterable point : clusters.get(label).getPoints()) {
                int p = positions.get(point);
                if (labels[p] != null) throw new Error("point " + p + " is listed twice");
                labels[p] = label;
            }
        }
        return labels;
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments.length > 1) {
            var pom = new Properties();
            pom.load(DoublePoint.class.getResourceAsStream(
                "/META-INF/maven/org.apache.commons/commons-math3/pom.properties"));
            System.out.println(pom.get("version"));
            return;
        }
        boolean plain = arguments[0].equals("Clusterable");
        var gson = new Gson();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            Object answer;
            try {
                answer = Map.of("labels", labels(gson.fromJson(line, Request.class), plain));
            } catch (RuntimeException | Error error) {
                answer = Map.of("error", error.toString());
            }
            System.out.println(gson.toJson(answer));
        });
    }
}

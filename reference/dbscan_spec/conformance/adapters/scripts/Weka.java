// JSON lines for Weka 3.6: java Weka.java [version]

import com.google.gson.Gson;
import java.io.*;
import java.util.*;
import weka.clusterers.*;
import weka.clusterers.forOPTICSAndDBScan.DataObjects.*;
import weka.clusterers.forOPTICSAndDBScan.Databases.Database;
import weka.core.*;

public class Weka {
    static class Request { double[][] points; double eps; int min_pts; }

    // Weka's own distance rescales each axis to 0-1, so that its epsilon is in other units.
    static class Unscaled extends DBSCAN {
        public DataObject dataObjectForName(String type, Instance p, String key, Database all) {
            return new EuclideanDataObject(p, key, all) {
                public double distance(DataObject q) {
                    double sum = 0;
                    for (int i = 0; i < p.numValues(); i++)
                        sum += Math.pow(p.value(i) - q.getInstance().value(i), 2);
                    return Math.sqrt(sum);
                }
            };
        }
    }

    static int[] labels(Request request) throws Exception {
        var axes = new FastVector();
        for (int i = 0; i < request.points[0].length; i++) axes.addElement(new Attribute("x" + i));
        var data = new Instances("points", axes, 0);
        for (double[] point : request.points) data.add(new Instance(1, point));
        var model = new Unscaled();
        model.setEpsilon(request.eps);
        model.setMinPoints(request.min_pts);
        model.buildClusterer(data);
        var evaluation = new ClusterEvaluation();
        evaluation.setClusterer(model);
        evaluation.evaluateClusterer(data);
        return Arrays.stream(evaluation.getClusterAssignments()).mapToInt(x -> (int) x).toArray();
    }

    public static void main(String[] arguments) {
        if (arguments.length > 0) {
            System.out.println(Version.VERSION);
            return;
        }
        var gson = new Gson();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            Object answer;
            try {
                answer = Map.of("labels", labels(gson.fromJson(line, Request.class)));
            } catch (Exception | Error error) {
                answer = Map.of("error", error.toString());
            }
            System.out.println(gson.toJson(answer));
        });
    }
}

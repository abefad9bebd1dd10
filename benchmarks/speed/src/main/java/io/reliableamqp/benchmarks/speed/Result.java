package io.reliableamqp.benchmarks.speed;

import static java.util.Objects.requireNonNull;

import java.util.List;
import java.util.Map;

/** The timed rounds of one row on one broker version, by contender. */
record Result(String row, String broker, Map<String, List<Map<Metric, Double>>> rounds) {

    /** What the contender measured, the main figure first. */
    List<Metric> metrics(String contender) {
        return requireNonNull(rounds.get(contender)).get(0).keySet().stream()
                .sorted()
                .toList();
    }

    double[] sorted(String contender, Metric metric) {
        return requireNonNull(rounds.get(contender)).stream()
                .mapToDouble(round -> requireNonNull(round.get(metric)))
                .sorted()
                .toArray();
    }

    double median(String contender, Metric metric) {
        double[] values = sorted(contender, metric);
        return (values[(values.length - 1) / 2] + values[values.length / 2]) / 2;
    }
}

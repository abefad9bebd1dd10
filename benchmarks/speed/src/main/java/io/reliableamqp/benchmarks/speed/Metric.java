package io.reliableamqp.benchmarks.speed;

import java.util.Locale;

/** What a round can measure. */
enum Metric {
    RATE("rate", "/s"),
    MEDIAN("median latency", " ms"),
    P99("p99 latency", " ms"),
    START("start", " ms"),
    SEND("a send meanwhile", " ms"),
    THREADS("threads", ""),
    HEAP("heap", " MB"),
    IDLE_CPU("idle CPU", " ms/s"),
    CLIENT_CPU("client CPU", " µs"),
    BROKER_CPU("broker CPU", " µs");

    final String label;
    final String unit;

    Metric(String label, String unit) {
        this.label = label;
        this.unit = unit;
    }

    static String number(double value) {
        return String.format(Locale.ROOT, value >= 100 || value == Math.rint(value) ? "%,.0f" : "%.1f", value);
    }

    String format(double value) {
        return number(value) + unit;
    }
}

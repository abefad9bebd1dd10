package io.reliableamqp.benchmarks.speed;

import java.util.List;
import java.util.stream.IntStream;

/** The JSON payload, about 1 KiB. */
record Order(int number, long dueNanos, String customer, List<Line> lines, String note) {

    record Line(String article, int quantity, long cents) {}

    private static final List<Line> LINES = IntStream.range(0, 8)
            .mapToObj(i -> new Line("article-" + (1000 + i), 1 + i, 1999L * (i + 1)))
            .toList();
    private static final String NOTE = "Leave it at the door. ".repeat(24);

    static Order of(int number, long dueNanos) {
        return new Order(number, dueNanos, "customer-" + number % 1000, LINES, NOTE);
    }
}

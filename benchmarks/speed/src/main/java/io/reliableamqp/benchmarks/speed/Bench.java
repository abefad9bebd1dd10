package io.reliableamqp.benchmarks.speed;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** {@code ./dev bench}: measures the chosen rows, prints them, and draws the table and chart of all measured so far. */
public final class Bench {

    private Bench() {}

    public static void main(String[] arguments) {
        Options options;
        List<Row> rows;
        try {
            options = Options.parse(arguments);
            rows = options.choose(rows());
        } catch (IllegalArgumentException e) {
            System.err.println(e.getMessage() + "\n\n" + Options.USAGE);
            System.exit(2);
            return;
        }
        if (options.list()) {
            rows.forEach(row ->
                    System.out.printf("%-22s %-6s %s%n", row.name(), row.isQuick() ? "quick" : "", row.description()));
            return;
        }
        // A client that failed may have left threads behind.
        boolean passed = false;
        try {
            passed = run(rows, options);
        } catch (Exception e) {
            System.err.println("The run could not be finished:");
            e.printStackTrace();
        }
        System.exit(passed ? 0 : 1);
    }

    static List<Row> rows() {
        return Stream.of(
                        SendRows.all(),
                        ListenRows.all(),
                        ForwardRows.all(),
                        List.of(OrderedInstances.row(), NewListeners.row(), Tracers.row()),
                        HookRows.all(),
                        FeatureRows.all(),
                        FlowRows.all(),
                        StorageRows.all(),
                        ScheduleRows.all(),
                        LimitRows.all())
                .flatMap(List::stream)
                .toList();
    }

    /** Returns whether every row could be measured and its counts were right. A missed target is only reported. */
    static boolean run(List<Row> rows, Options options) throws Exception {
        System.out.println("Spring Boot " + Application.BOOT + ", Java " + Runtime.version());
        if (!Options.LEFT_OUT.isEmpty()) {
            System.out.println("Left out, since they need Boot 4: " + String.join(", ", Options.LEFT_OUT));
        }
        Results results = new Results(options.out());
        List<String> failed = new ArrayList<>();
        try (Lab lab = new Lab(options)) {
            for (Row row : rows) {
                String place = "[%d/%d] ".formatted(rows.indexOf(row) + 1, rows.size());
                if (!row.fitsThisHeap()) {
                    System.err.println(place + row.name() + " gets a JVM of its own");
                    if (Jvm.start(row.heapOptions(), Bench.class, options.forOnly(row))
                                    .inheritIO()
                                    .start()
                                    .waitFor()
                            != 0) {
                        failed.add(row.name());
                    }
                    continue;
                }
                System.err.println(place + row.name() + ": " + row.description());
                try {
                    Result result = new Match(lab, row).play();
                    results.save(result);
                    System.out.println(Table.text(row, result));
                } catch (Exception e) {
                    e.printStackTrace();
                    Path log = options.out().resolve(row.name() + ".broker.log");
                    System.err.println("The broker's log is in "
                            + Files.writeString(log, lab.broker().log()));
                    failed.add(row.name());
                }
            }
        }
        results.report(rows());
        System.err.println("Table, chart and the applications' log are in " + options.out());
        if (!failed.isEmpty()) {
            System.err.println("FAILED: " + String.join(", ", failed));
        }
        return failed.isEmpty();
    }
}

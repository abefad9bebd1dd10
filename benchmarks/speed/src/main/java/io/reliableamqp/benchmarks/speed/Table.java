package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Metric.BROKER_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.CLIENT_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.RATE;
import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/** Results as text for the terminal, and as Markdown for the manual. */
final class Table {

    private Table() {}

    static String text(Row row, Result result) {
        StringBuilder text = new StringBuilder(row.name() + " on RabbitMQ " + result.broker() + "\n");
        for (String contender : result.rounds().keySet()) {
            text.append("  %-28s %-32s %s%n".formatted(contender, figures(result, contender), cpu(result, contender)));
        }
        verdicts(row, result)
                .forEach(verdict ->
                        text.append("  %-7s%s%n".formatted(verdict.met() ? "met" : "MISSED", verdict.text())));
        return text.toString();
    }

    static String markdown(Map<Row, Result> measured) {
        StringBuilder text = new StringBuilder("""
                | Row | Contender | Median (least to most) | CPU a message | Targets |
                |---|---|---|---|---|
                """);
        measured.forEach((row, result) -> {
            Set<String> contenders = result.rounds().keySet();
            List<String> cells = List.of(
                    "`" + row.name() + "`<br>" + row.description(),
                    lines(contenders.stream()),
                    lines(contenders.stream().map(contender -> figures(result, contender))),
                    lines(contenders.stream().map(contender -> cpu(result, contender))),
                    verdicts(row, result)
                            .map(verdict -> (verdict.met() ? "" : "**missed:** ") + verdict.text())
                            .collect(joining("<br>")));
            text.append("| ").append(String.join(" | ", cells)).append(" |\n");
        });
        return text.toString();
    }

    /** Unbreakable, so that a contender's line is level across the columns. */
    private static String lines(Stream<String> lines) {
        return lines.map(line -> line.replace(' ', '\u00a0')).collect(joining("<br>"));
    }

    private static Stream<Target.Verdict> verdicts(Row row, Result result) {
        return row.targets().stream().flatMap(target -> target.judge(result).stream());
    }

    private static String figures(Result result, String contender) {
        List<String> figures = new ArrayList<>();
        for (Metric metric : result.metrics(contender)) {
            double[] values = result.sorted(contender, metric);
            if (metric != CLIENT_CPU && metric != BROKER_CPU) {
                String spread =
                        " (" + Metric.number(values[0]) + " to " + Metric.number(values[values.length - 1]) + ")";
                figures.add((metric == RATE ? "" : metric.label + " ")
                        + metric.format(result.median(contender, metric))
                        + (values.length > 1 ? spread : ""));
            }
        }
        return String.join(", ", figures);
    }

    private static String cpu(Result result, String contender) {
        return !result.metrics(contender).contains(CLIENT_CPU)
                ? ""
                : "client " + Metric.number(result.median(contender, CLIENT_CPU)) + ", broker "
                        + BROKER_CPU.format(result.median(contender, BROKER_CPU));
    }
}

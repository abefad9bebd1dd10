package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Metric.BROKER_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.CLIENT_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.RATE;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.springframework.web.util.HtmlUtils;

/** The rates of the quick rows as bars, each row on a scale of its own, with a whisker from the least to the most. */
final class Chart {

    private static final int WIDTH = 760;
    private static final int LEFT = 190;
    private static final int LONGEST = 470;
    private static final int LINE = 20;

    private final StringBuilder shapes = new StringBuilder();
    private int y = LINE;

    private Chart() {}

    static String of(Map<Row, Result> measured) {
        Chart chart = new Chart();
        String broker = measured.values().iterator().next().broker();
        chart.text(10, "", "Messages a second on RabbitMQ " + broker + ": median, and least to most");
        measured.forEach((row, result) -> {
            Set<String> contenders = result.rounds().keySet();
            if (row.isQuick()
                    && contenders.stream()
                            .allMatch(each -> result.metrics(each).equals(List.of(RATE, CLIENT_CPU, BROKER_CPU)))) {
                chart.draw(row, result);
            }
        });
        return """
                <svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
                <rect width="100%%" height="100%%" fill="white"/>
                %s</svg>
                """.formatted(WIDTH, chart.y + LINE, chart.shapes);
    }

    private void draw(Row row, Result result) {
        y += LINE * 3 / 2;
        text(10, " font-weight=\"bold\"", row.description());
        double top = result.rounds().keySet().stream()
                .flatMapToDouble(contender -> Arrays.stream(result.sorted(contender, RATE)))
                .max()
                .orElseThrow();
        for (String contender : result.rounds().keySet()) {
            y += LINE;
            double[] rates = result.sorted(contender, RATE);
            double median = result.median(contender, RATE);
            long most = LEFT + Math.round(LONGEST * rates[rates.length - 1] / top);
            text(LEFT - 8, " text-anchor=\"end\"", contender);
            shapes.append("<rect x=\"%s\" y=\"%s\" width=\"%s\" height=\"15\" fill=\"%s\"/>\n"
                    .formatted(
                            LEFT,
                            y - 12,
                            Math.round(LONGEST * median / top),
                            contender.equals(OURS) ? "#e8590c" : "#adb5bd"));
            shapes.append("<path d=\"M%s %sH%s\" stroke=\"#212529\"/>\n"
                    .formatted(LEFT + Math.round(LONGEST * rates[0] / top), y - 4, most));
            text(most + 6, "", Metric.number(median));
        }
    }

    private void text(long x, String attributes, String text) {
        shapes.append("<text x=\"%s\" y=\"%s\"%s>%s</text>\n"
                .formatted(x, y, attributes, HtmlUtils.htmlEscape(text, "UTF-8")));
    }
}

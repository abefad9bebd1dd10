package io.reliableamqp.benchmarks.speed;

import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import org.springframework.util.Assert;
import org.springframework.util.PatternMatchUtils;

/** The command line. */
record Options(
        List<String> patterns,
        boolean list,
        int rounds,
        int mostWarmUps,
        double scale,
        List<String> only,
        boolean cluster,
        boolean virtualThreads,
        Path out) {

    static final String USAGE = """
            usage: ./dev bench [--boot 3.5] [quick | full | ROW...] [options]

              --boot 3.5     on Spring Boot 3.5, without the rivals that need Boot 4; it must come first
              quick          the headline rows and one for each main feature (the default)
              full           every row
              ROW            a row's name, or a pattern such as 'send*'
              --list         name the rows and measure nothing
              --rounds N     timed rounds for each contender (3)
              --warm-ups N   the most warm-up rounds for each contender (10, and 4 in the quick mode)
              --scale X      make each round X times as long (1); below 1 there is no warm-up
              --only NAMES   only the contenders whose names contain one of these, such as reliable,bare
              --cluster      on three nodes, with a 2 ms round trip between every client and its node
              --virtual      senders and handlers on virtual threads (Java 21 or later)
              --out FOLDER   where results are kept (benchmarks/speed/target/results)""";

    /** The rivals that cannot run on this Boot. */
    static final List<String> LEFT_OUT =
            Application.BOOT_3 ? List.of(Contender.STREAM, RivalOutboxes.MODULITH, RivalOutboxes.NAMASTACK) : List.of();

    static Options parse(String... arguments) {
        List<String> patterns = new ArrayList<>();
        boolean list = false;
        boolean cluster = false;
        boolean virtualThreads = false;
        int rounds = 3;
        int warmUps = 0;
        double scale = 1;
        List<String> only = List.of("");
        Path out = Path.of("benchmarks", "speed", "target", "results");
        Deque<String> rest = new ArrayDeque<>(List.of(arguments));
        while (!rest.isEmpty()) {
            String argument = rest.remove();
            switch (argument) {
                case "--list", "--help" -> list = true;
                case "--rounds" -> rounds = (int) Math.ceil(positive(argument, rest));
                case "--warm-ups" -> warmUps = (int) Math.ceil(positive(argument, rest));
                case "--scale" -> scale = positive(argument, rest);
                case "--only" -> only = List.of(value(argument, rest).split(",", -1));
                case "--cluster" -> cluster = true;
                case "--virtual" -> virtualThreads = true;
                case "--out" -> out = Path.of(value(argument, rest));
                default -> patterns.add(argument);
            }
        }
        Assert.isTrue(
                !virtualThreads || Runtime.version().feature() >= 21,
                "--virtual needs Java 21 or later: set JAVA_HOME.");
        if (patterns.isEmpty()) {
            patterns.add(list ? "full" : "quick");
        }
        // A database row needs up to ten before the compiler is quiet, and the quick mode has no time for that.
        int usualWarmUps = patterns.equals(List.of("quick")) ? 4 : 10;
        return new Options(
                patterns,
                list,
                rounds,
                warmUps > 0 ? warmUps : usualWarmUps,
                scale,
                only,
                cluster,
                virtualThreads,
                out);
    }

    private static String value(String option, Deque<String> rest) {
        Assert.isTrue(!rest.isEmpty(), option + " needs a value.");
        return rest.remove();
    }

    private static double positive(String option, Deque<String> rest) {
        String value = value(option, rest);
        Assert.isTrue(
                value.matches("\\d*\\.?\\d+") && Double.parseDouble(value) > 0,
                option + " takes a number above 0, not '" + value + "'.");
        return Double.parseDouble(value);
    }

    List<Row> choose(List<Row> all) {
        List<Row> chosen = new ArrayList<>();
        for (String pattern : patterns) {
            List<Row> matching =
                    all.stream().filter(row -> matches(pattern, row)).toList();
            Assert.notEmpty(matching, "There is no row or option '" + pattern + "'. --list names the rows.");
            chosen.addAll(matching);
        }
        List<Row> played = chosen.stream()
                .distinct()
                .filter(row -> !contenders(row).isEmpty())
                .toList();
        Assert.notEmpty(played, "None of these rows has a contender named like " + only + ".");
        return played;
    }

    private static boolean matches(String pattern, Row row) {
        return switch (pattern) {
            case "full" -> true;
            case "quick" -> row.isQuick();
            default -> PatternMatchUtils.simpleMatch(pattern, row.name());
        };
    }

    List<Contender> contenders(Row row) {
        return row.contenders().stream()
                .filter(contender -> only.stream().anyMatch(contender.name()::contains))
                .filter(contender -> !LEFT_OUT.contains(contender.name()))
                .toList();
    }

    /** Keeps the results of these conditions apart from the others. */
    String suffix() {
        return (cluster ? "-cluster" : "")
                + (virtualThreads ? "-virtual" : "")
                + (Application.BOOT_3 ? "-boot-" + Application.BOOT : "");
    }

    /** The arguments that run one row with these options. */
    List<String> forOnly(Row row) {
        String scaled = String.format(Locale.ROOT, "%f", scale);
        List<String> arguments = new ArrayList<>(List.of(
                row.name(),
                "--rounds",
                "" + rounds,
                "--warm-ups",
                "" + mostWarmUps,
                "--scale",
                scaled,
                "--only",
                String.join(",", only),
                "--out",
                "" + out));
        arguments.addAll(cluster ? List.of("--cluster") : List.of());
        arguments.addAll(virtualThreads ? List.of("--virtual") : List.of());
        return arguments;
    }
}

package io.reliableamqp.benchmarks.faults;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** {@code ./dev faults}: prints the table to standard output and its progress to standard error. */
public final class Faults {

    private static final String USAGE = """
            usage: ./dev faults [--seed N] [--messages N] [--library NAME]... [FAULT]...

              --seed N        chooses the failing messages, the moment of each fault and the cuts (default 1)
              --messages N    the least that each run sends (default 50000)
              --library NAME  starter, spring or spring-confirms (default: all three)

            The exit status is 1 if the starter lost a message or broke another promise.
            Faults (default: all):
            """;

    /** Longer than the starter's default timeout, so that sends both wait and fail. */
    private static final Duration OUTAGE = Duration.ofSeconds(12);

    private static final Path LOGS = Path.of("benchmarks", "faults", "target", "logs");

    private final List<Scenario> scenarios = new ArrayList<>();
    private final List<Library> libraries = new ArrayList<>();
    private long seed = 1;
    private int messages = 50_000;

    private Faults(List<String> arguments) {
        for (var rest = arguments.iterator(); rest.hasNext(); ) {
            String argument = rest.next();
            if (argument.startsWith("-")) {
                set(argument, rest.hasNext() ? rest.next() : "");
            } else {
                scenarios.add(Scenarios.named(argument));
            }
        }
        if (scenarios.isEmpty()) {
            scenarios.addAll(Scenarios.ALL);
        }
        if (libraries.isEmpty()) {
            libraries.addAll(List.of(Library.values()));
        }
    }

    private void set(String option, String value) {
        switch (option) {
            case "--seed" -> seed = number(option, value, 0, Integer.MAX_VALUE);
            case "--messages" -> messages = number(option, value, 1000, 1_000_000);
            case "--library" ->
                libraries.add(Arrays.stream(Library.values())
                        .filter(library -> library.label().equals(value))
                        .findFirst()
                        .orElseThrow(() -> new IllegalArgumentException("There is no library named '" + value + "'.")));
            default -> throw new IllegalArgumentException("There is no option " + option + ".");
        }
    }

    private static int number(String option, String value, int least, int most) {
        if (!value.matches("\\d{1,10}") || Long.parseLong(value) < least || Long.parseLong(value) > most) {
            throw new IllegalArgumentException(
                    option + " takes a number from " + least + " to " + most + ", not '" + value + "'.");
        }
        return Integer.parseInt(value);
    }

    public static void main(String[] arguments) {
        String usage =
                USAGE + Scenarios.ALL.stream().map(each -> "  " + each.name()).collect(Collectors.joining("\n"));
        if (List.of(arguments).contains("--help")) {
            System.out.println(usage);
            return;
        }
        try {
            System.exit(new Faults(List.of(arguments)).runAll() ? 0 : 1);
        } catch (IllegalArgumentException e) {
            System.err.println(e.getMessage() + "\n\n" + usage);
            System.exit(2);
        }
    }

    private boolean runAll() {
        System.err.println("Seed " + seed + "; the applications' logs are in " + LOGS);
        List<String> table = new ArrayList<>(List.of(Result.HEADER));
        List<String> failed = new ArrayList<>();
        for (Scenario scenario : scenarios) {
            for (Library library : libraries) {
                if ((library == Library.STARTER || !scenario.starterOnly()) && !run(scenario, library, table)) {
                    failed.add(scenario.name() + " (" + library.label() + ")");
                }
            }
        }
        table.forEach(System.out::println);
        if (!failed.isEmpty()) {
            System.err.println("FAILED: " + String.join(", ", failed));
        }
        return failed.isEmpty();
    }

    /** Returns false if the starter failed, or the run could not be carried out. */
    private boolean run(Scenario scenario, Library library, List<String> table) {
        System.err.printf(
                "[%d/%d] %s, %s%n",
                scenarios.indexOf(scenario) + 1, scenarios.size(), scenario.name(), library.label());
        try (Site site = scenario.site().get()) {
            String version = site.node().version();
            Path folder = LOGS.resolve(String.join("-", version, scenario.name(), library.label()));
            Plan plan = new Plan(library, messages, seed, OUTAGE, new WaitLimit(Duration.ofSeconds(20)), folder);
            Result result = scenario.trial().run(site, plan);
            table.add(result.row(scenario.name(), library));
            System.err.println("  RabbitMQ " + version + " " + result.row(scenario.name(), library));
            return library != Library.STARTER || result.passed();
        } catch (Exception e) {
            System.err.println("  could not be carried out: " + e);
            return false;
        }
    }
}

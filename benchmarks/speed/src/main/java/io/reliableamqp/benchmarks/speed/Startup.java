package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Contender.PLAIN;
import static io.reliableamqp.benchmarks.speed.Metric.START;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.springframework.util.Assert;

/** The time that an application with one listener takes to start, in a new JVM. */
final class Startup {

    private static final String LEAN = "plain Spring, no actuator";

    private Startup() {}

    static Row row() {
        return new Row("start", "An application with one listener starts in a new JVM", new Load())
                .with(OURS, round -> measure(round, OURS))
                .with(PLAIN, round -> measure(round, PLAIN))
                .with(LEAN, round -> measure(round, LEAN))
                .expect(Target.exceedsByUnder(START, 150, PLAIN))
                .cold();
    }

    private static Map<Metric, Double> measure(Round round, String contender) throws Exception {
        round.lab.deleteAfterRow(OurListeners.companions(round));
        List<String> arguments =
                new ArrayList<>(List.of(contender, round.lab.options.out().toString()));
        arguments.addAll(List.of(round.endpoint().properties()));
        Process process = Jvm.start(List.of(), Startup.class, arguments)
                .redirectError(ProcessBuilder.Redirect.INHERIT)
                .start();
        String printed = new String(process.getInputStream().readAllBytes(), UTF_8);
        Assert.state(process.waitFor() == 0, "The application did not start: " + printed);
        return Map.of(START, Double.valueOf(printed.strip()));
    }

    /** Takes the contender, a folder for the log, and the settings that lead to the broker. Prints milliseconds. */
    public static void main(String[] arguments) {
        long began = System.nanoTime();
        Application application =
                new Application(Path.of(arguments[1]), Arrays.copyOfRange(arguments, 2, arguments.length));
        switch (arguments[0]) {
            case OURS -> application.using(List.of(Application.STARTER)).beans(OurListeners.Bytes.class);
            case PLAIN -> application.beans(SpringListeners.Bytes.class);
            default -> application.without(Application.ACTUATOR_AND_JACKSON).beans(SpringListeners.Bytes.class);
        }
        try (var started = application.start(new Work(new Load()))) {
            System.out.println(NANOSECONDS.toMillis(System.nanoTime() - began));
        }
    }
}

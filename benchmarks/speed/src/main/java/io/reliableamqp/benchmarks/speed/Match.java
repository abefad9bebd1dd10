package io.reliableamqp.benchmarks.speed;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** Plays a row: a warm-up, and then rounds in which the contenders take turns in a rotating order. */
final class Match {

    private static final Duration GLANCE = Duration.ofMillis(50);

    private final Lab lab;
    private final Row row;

    Match(Lab lab, Row row) {
        this.lab = lab;
        this.row = row;
    }

    Result play() throws Exception {
        // The previous row's. Once a round has deleted a queue that held a million messages, RabbitMQ 3.10 may fail
        // the next deletion; such a row has a broker to itself, so none follows.
        lab.deleteQueues();
        List<Contender> order = new ArrayList<>(lab.options.contenders(row));
        Map<String, List<Map<Metric, Double>>> rounds = new LinkedHashMap<>();
        order.forEach(contender -> rounds.put(contender.name(), new ArrayList<>()));
        if (!row.isCold() && lab.options.scale() >= 1) {
            // Contenders that differ only in their load run the same code.
            Set<Contender.Play> warm = new HashSet<>();
            for (Contender contender : row.isOnce() ? order.subList(0, 1) : order) {
                if (warm.add(contender.play())) {
                    warmUp(contender);
                }
            }
        }
        for (int number = 1; number <= (row.isOnce() ? 1 : lab.options.rounds()); number++) {
            for (Contender contender : order) {
                try (Round round = new Round(lab, contender.load(), lab.options.scale())) {
                    requireNonNull(rounds.get(contender.name())).add(play(contender, round, "round " + number));
                }
            }
            Collections.rotate(order, -1);
        }
        return new Result(row.name(), lab.broker().version() + lab.options.suffix(), rounds);
    }

    /** Again while the compiler is busy, since it takes its time from the same cores. */
    private void warmUp(Contender contender) throws Exception {
        boolean cold = true;
        for (int i = 0; cold && i < lab.options.mostWarmUps(); i++) {
            try (Round round = new Round(lab, contender.load(), i == 0 ? 0.5 : 1)) {
                play(contender, round, "warm-up");
                cold = round.stopwatch.wasCompiling();
            }
            letCompilerFinish();
        }
    }

    /** Among many busy threads it falls behind. */
    private static void letCompilerFinish() {
        for (int i = 0; i < 30; i++) {
            long before = Stopwatch.cpu(ProcessHandle.current());
            Plays.pause(GLANCE);
            if (Stopwatch.cpu(ProcessHandle.current()) - before < GLANCE.toNanos() / 2) {
                return;
            }
        }
    }

    private static Map<Metric, Double> play(Contender contender, Round round, String label) throws Exception {
        System.err.printf("  %-8s %-28s ", label, contender.name());
        Map<Metric, Double> measured = contender.play().in(round);
        System.err.println(new TreeMap<>(measured)
                .entrySet().stream()
                        .map(each -> each.getKey().label + " " + each.getKey().format(each.getValue()))
                        .collect(joining(", ")));
        return measured;
    }
}

package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Metric.BROKER_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.CLIENT_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.RATE;
import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Wall time, and the CPU time of this JVM and of the broker, between two points of a round. */
final class Stopwatch {

    private record Reading(long messages, long wall, long client, long broker, long compiler) {}

    private final List<ProcessHandle> nodes;
    private volatile @Nullable Reading start;
    private boolean compiling;

    Stopwatch(List<ProcessHandle> nodes) {
        this.nodes = nodes;
    }

    /** @param messages how many are done already, and do not count */
    void start(long messages) {
        start = read(messages);
    }

    Map<Metric, Double> stop(long messages) {
        Reading from = requireNonNull(start);
        Reading to = read(messages);
        double count = Math.max(1, to.messages - from.messages);
        compiling = to.compiler - from.compiler > (to.wall - from.wall) / 4;
        return new EnumMap<>(Map.of(
                RATE, count * 1e9 / (to.wall - from.wall),
                CLIENT_CPU, (to.client - from.client) / 1e3 / count,
                BROKER_CPU, (to.broker - from.broker) / 1e3 / count));
    }

    boolean wasCompiling() {
        return compiling;
    }

    private Reading read(long messages) {
        long compiler =
                MILLISECONDS.toNanos(ManagementFactory.getCompilationMXBean().getTotalCompilationTime());
        return new Reading(
                messages,
                System.nanoTime(),
                cpu(ProcessHandle.current()),
                nodes.stream().mapToLong(Stopwatch::cpu).sum(),
                compiler);
    }

    static long cpu(ProcessHandle process) {
        return process.info().totalCpuDuration().orElse(Duration.ZERO).toNanos();
    }
}

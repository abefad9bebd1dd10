package io.reliableamqp.listen;

import static io.reliableamqp.listen.ModelClock.millis;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.broker.QueueTraits;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.RateLimit;
import io.reliableamqp.handler.RetryPolicy;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** An application on the model broker, at default delays. It judges from outside, by message ids, as things happen. */
final class ModelRun {
    enum Kind {
        HEALTHY,
        FAILS_ONCE,
        ALWAYS_FAILS,
        ALWAYS_REQUEUED,
        KILLER,
        /** Is postponed by its handler until {@link #readyAt}. */
        NOT_READY,
        /** Always fails as all do while the dependency is down. */
        LOOKS_LIKE_AN_OUTAGE
    }

    enum QueueKind {
        OURS,
        EXISTING_WITH_LIMIT,
        CLASSIC
    }

    private record Sent(String key, Kind kind) {}

    final ModelClock clock = new ModelClock();
    final Random random;
    final ModelBroker broker;
    final QueueTraits traits;
    final List<ModelInstance> instances = new ArrayList<>();
    final Set<Integer> handled = new HashSet<>();
    final Set<Integer> parked = new HashSet<>();

    boolean acknowledges;
    long handlerNanos = millis(100);

    /** Confirms travel on another connection than deliveries, and may be this much slower. */
    long confirmLagNanos;

    int crashes;
    int logLines;

    /** When each call of the handler began. */
    final List<Long> calls = new ArrayList<>();

    /** Until then every call fails in the way that {@code pauseOn} names. */
    long dependencyDownUntil;

    long readyAt;
    Duration longestPostponement = Duration.ofDays(365);

    /** If not null, such a call asks for a pause of this length instead. */
    Duration retryAfter;

    ListenerSettings settings;

    private final boolean singleActive;
    private final List<Sent> sent = new ArrayList<>();
    /** By key, the messages that are neither handled nor parked. */
    private final Map<String, NavigableSet<Integer>> open = new HashMap<>();

    private final Map<Integer, Integer> copies = new HashMap<>();
    private final Set<Integer> cutOnTrial = new HashSet<>();
    private final Set<Integer> crashedOnTrial = new HashSet<>();
    private final Set<Integer> failedOnce = new HashSet<>();
    private final Map<ModelInstance, Set<String>> keysRunning = new HashMap<>();
    private final Map<ModelInstance, Integer> idleSeconds = new HashMap<>();
    private int waitingForRetry;
    private boolean undisturbed = true;

    /** @param traitsAreKnown false where the application may not ask the broker what its queue is */
    ModelRun(long seed, ListenerSettings settings, QueueKind queue, boolean singleActive, boolean traitsAreKnown) {
        this.random = new Random(seed);
        this.settings = settings;
        this.singleActive = singleActive;
        this.broker = new ModelBroker(
                clock,
                random,
                queue == QueueKind.CLASSIC,
                queue == QueueKind.EXISTING_WITH_LIMIT ? 20 : Integer.MAX_VALUE,
                singleActive);
        this.traits = new QueueTraits(
                QueueTraits.Type.UNKNOWN,
                !traitsAreKnown
                        ? QueueTraits.Consumers.UNKNOWN
                        : singleActive ? QueueTraits.Consumers.SINGLE_ACTIVE : QueueTraits.Consumers.SHARED,
                false,
                traitsAreKnown && queue == QueueKind.OURS ? Long.valueOf(Integer.MAX_VALUE) : null,
                true);
        observe();
    }

    static ListenerSettings settings(int concurrency, int prefetch, int batchSize, boolean ordered) {
        return settings(concurrency, prefetch, batchSize, ordered, null);
    }

    static ListenerSettings settings(
            int concurrency, int prefetch, int batchSize, boolean ordered, RateLimit rateLimit) {
        List<Duration> delays = List.of(Duration.ofSeconds(1), Duration.ofSeconds(30), Duration.ofMinutes(5));
        return new ListenerSettings(
                "id",
                new Queues("q"),
                concurrency,
                prefetch,
                new RetryPolicy(delays, 4, List.of(), List.of()),
                rateLimit,
                Duration.ofMinutes(20),
                false,
                ordered ? "key" : "",
                batchSize,
                false,
                "",
                "id",
                false,
                true);
    }

    /** {@code -Dmodel.seeds} runs more than the usual number, and {@code -Dmodel.first} repeats a seed. */
    static void forSeeds(long usual, LongConsumer schedule) {
        long first = Long.getLong("model.first", 0);
        for (long seed = first; seed < first + Long.getLong("model.seeds", usual); seed++) {
            try {
                schedule.accept(seed);
            } catch (AssertionError | RuntimeException e) {
                throw new AssertionError("Seed " + seed + ": " + e.getMessage(), e);
            }
        }
    }

    void send(String key, Kind kind) {
        open.computeIfAbsent(key, none -> new TreeSet<>()).add(sent.size());
        sent.add(new Sent(key, kind));
        broker.work.add(new ModelBroker.Stored(sent.size() - 1, 0, 0, 0));
    }

    void sendHealthy(int count, int keys) {
        IntStream.range(0, count).forEach(i -> send("k" + i % keys, Kind.HEALTHY));
    }

    ModelInstance launch() {
        ModelInstance instance = new ModelInstance(this, settings);
        instances.add(instance);
        keysRunning.put(instance, new HashSet<>());
        return instance;
    }

    void runFor(Duration duration) {
        clock.runFor(duration.toNanos());
    }

    void restart(ModelInstance instance) {
        instance.whenStopped = () -> replace(instance);
        instance.machine.stop(clock.now);
    }

    void pause(ModelInstance instance, long nanos) {
        instance.machine.stop(clock.now);
        clock.after(nanos, () -> {
            if (instance.alive) {
                instance.machine.start(clock.now);
            }
        });
    }

    void cut(ModelInstance instance) {
        undisturbed = false;
        if (instance.channel != null) {
            trialsOf(instance).forEach(cutOnTrial::add);
            instance.channel.cut();
        }
    }

    void crash(ModelInstance instance) {
        crashes++;
        trialsOf(instance).forEach(crashedOnTrial::add);
        replace(instance);
    }

    private static Stream<Integer> trialsOf(ModelInstance instance) {
        return instance.channel.unacked.values().stream()
                .filter(held -> held.message().trials > 0)
                .map(held -> held.message().id);
    }

    private void replace(ModelInstance instance) {
        instance.die();
        instances.remove(instance);
        keysRunning.remove(instance);
        clock.after(millis(2000), this::launch);
    }

    void alarm(long nanos) {
        broker.alarm = true;
        clock.after(nanos, () -> broker.alarm = false);
    }

    /** Runs until every message is handled or parked, and returns how long that took. */
    Duration finish() {
        long began = clock.now;
        while (!broker.isEmpty() || waitingForRetry > 0) {
            runFor(Duration.ofSeconds(1));
            assertThat(clock.now - began)
                    .as("time to finish")
                    .isLessThan(Duration.ofDays(2).toNanos());
        }
        assertThat(broker.dropped).as("dropped by the broker").isEmpty();
        assertThat(open.values()).as("lost").allMatch(Set::isEmpty);
        assertThat(broker.consumerTimeouts).as("consumer timeouts").isZero();
        return Duration.ofNanos(clock.now - began);
    }

    String keyOf(int id) {
        return sent.get(id).key;
    }

    Kind kindOf(int id) {
        return sent.get(id).kind;
    }

    long durationOf(int id) {
        return handlerNanos / 2 + handlerNanos * (id * 7 % 11) / 10;
    }

    boolean fails(int id, boolean alone) {
        return kindOf(id) == Kind.ALWAYS_FAILS
                || (kindOf(id) == Kind.FAILS_ONCE && (alone ? failedOnce.add(id) : !failedOnce.contains(id)));
    }

    boolean meetsOutage(int id) {
        return clock.now < dependencyDownUntil || kindOf(id) == Kind.LOOKS_LIKE_AN_OUTAGE;
    }

    void outage(Duration length) {
        dependencyDownUntil = Math.max(dependencyDownUntil, clock.now + length.toNanos());
    }

    void begins(ModelInstance instance, List<Integer> ids) {
        calls.add(clock.now);
        check(instance.running < settings.concurrency(), "More handlers run than the concurrency allows");
        if (settings.ordered()) {
            check(keysRunning.get(instance).add(keyOf(ids.get(0))), "A key is in two handlers at once");
        }
        if (singleActive && undisturbed && traits.consumers() == QueueTraits.Consumers.SINGLE_ACTIVE) {
            check(
                    instances.stream().allMatch(other -> other.equals(instance) || other.running == 0),
                    "Two instances handle at once");
        }
    }

    void ends(ModelInstance instance, int id) {
        keysRunning.get(instance).remove(keyOf(id));
    }

    void handled(int id) {
        NavigableSet<Integer> ofKey = open.get(keyOf(id));
        if (handled.add(id) && settings.ordered()) {
            check(ofKey.lower(id) == null, "Message " + id + " was handled out of order, before " + ofKey.lower(id));
        }
        ofKey.remove(id);
    }

    void copied(int id) {
        copies.merge(id, 1, Integer::sum);
    }

    void retry(int id, int attempts, Duration delay) {
        copied(id);
        waitingForRetry++;
        clock.after(delay.toNanos(), () -> {
            waitingForRetry--;
            broker.work.add(new ModelBroker.Stored(id, attempts, 0, 0));
        });
    }

    void parked(int id) {
        // The stated limit: another instance cannot tell a lost connection during a bystander's trial from a crash.
        boolean unlucky = crashedOnTrial.contains(id) && cutOnTrial.contains(id);
        check(
                unlucky || (kindOf(id) != Kind.HEALTHY && kindOf(id) != Kind.FAILS_ONCE),
                "Message " + id + " is healthy and was parked");
        parked.add(id);
        open.get(keyOf(id)).remove(id);
    }

    void acknowledged(int id) {
        check(
                handled.contains(id) || parked.contains(id) || copies.merge(id, -1, Integer::sum) >= 0,
                "Message " + id + " was acknowledged before its copy was stored");
    }

    /** Once a second. A slot may stand free only beside a trial, or while a drain waits for the handlers that run. */
    private void observe() {
        broker.enforceConsumerTimeout();
        for (ModelInstance instance : instances) {
            boolean idle = instance.machine.isStarted()
                    && !broker.alarm
                    && settings.rateLimit() == null
                    && !isExcused(instance)
                    && instance.channel != null
                    && (instance.unsettled == 0 || trialsOf(instance).findAny().isEmpty())
                    && (acknowledges ? instance.unsettled == 0 : instance.running < settings.concurrency())
                    && instance.channel.unacked.values().stream()
                            .anyMatch(held -> couldStart(instance, held.message().id));
            int seconds = idleSeconds.merge(instance, 1, (before, one) -> idle ? before + 1 : 0);
            // After a sign of a crash, a key's messages are all moved first, one confirm after another.
            long moves = settings.ordered() ? sent.size() * confirmLagNanos / 2 : 0;
            long allowed = 12 + NANOSECONDS.toSeconds(3 * handlerNanos + moves);
            check(seconds <= allowed, "A slot is free and a message waits, for " + seconds + " s");
        }
        clock.after(millis(1000), this::observe);
    }

    private boolean isExcused(ModelInstance instance) {
        return instance.machine.status(clock.now).waiting() != null
                && (clock.now < dependencyDownUntil + SECONDS.toNanos(30)
                        || sent.stream().anyMatch(each -> each.kind == Kind.LOOKS_LIKE_AN_OUTAGE));
    }

    private boolean couldStart(ModelInstance instance, int id) {
        return id >= 0
                && !instance.begun.contains(id)
                && (!settings.ordered()
                        || (isFirstOfItsKey(instance, id)
                                && !keysRunning.get(instance).contains(keyOf(id))))
                && open.get(keyOf(id)).contains(id);
    }

    private boolean isFirstOfItsKey(ModelInstance instance, int id) {
        return open.get(keyOf(id)).lower(id) == null
                && instance.channel.unacked.values().stream()
                        .map(held -> held.message().id)
                        .noneMatch(other -> other >= 0
                                && other != id
                                && instance.begun.contains(other)
                                && keyOf(other).equals(keyOf(id)));
    }

    private void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise + ", after " + Duration.ofNanos(clock.now));
        }
    }
}

package io.reliableamqp.actuate;

import io.reliableamqp.Outbox;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.jdbc.JdbcOutbox;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerChanges;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.schedule.ScheduledSends;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.context.SmartLifecycle;

/** The state of listeners, brokers and the outbox, for health, meters and the endpoint. Unwatched, it does nothing. */
public final class Monitor implements SmartLifecycle, AutoCloseable, ListenerChanges {

    static final String PARKED = "parked";

    private static final Duration REFRESH_TIMEOUT = Duration.ofSeconds(1);

    /** One of a listener's queues. */
    record Stage(String kind, String queue, @Nullable String delay) {}

    private record Subject(BrokerClient broker, @Nullable String queue) {}

    private final Supplier<Collection<Listener>> listeners;
    private final Supplier<Map<String, BrokerClient>> brokers;
    private final @Nullable Outbox outbox;
    private final Supplier<Stream<String>> otherProblems;
    private final Scheduler timer = Scheduler.daemon("monitor");
    private final Scheduler database = Scheduler.daemon("monitor-jdbc");
    private final Map<Subject, PolledValue<Integer>> readings = new ConcurrentHashMap<>();
    private final PolledValue<Outbox.Backlog> backlog;
    private final PolledValue<Long> stuckRows;
    private final PolledValue<JdbcOutbox.Neglect> neglect;
    private volatile boolean running;

    /**
     * @param brokers by the name of the connection factory
     * @param leftOver the rows of an outbox that is off
     * @param otherProblems those of plain listeners, and of listeners that could not be made
     */
    public Monitor(
            Supplier<Collection<Listener>> listeners,
            Supplier<Map<String, BrokerClient>> brokers,
            @Nullable Outbox outbox,
            Supplier<@Nullable Outbox> leftOver,
            Supplier<Stream<String>> otherProblems) {
        this.otherProblems = otherProblems;
        this.listeners = listeners;
        this.brokers = brokers;
        this.outbox = outbox;
        this.backlog =
                reading(() -> CompletableFuture.supplyAsync(() -> outbox == null ? null : outbox.backlog(), database));
        Supplier<@Nullable Outbox> table = outbox == null ? leftOver : () -> outbox;
        this.stuckRows = reading(() -> {
            Outbox rows = table.get();
            return CompletableFuture.supplyAsync(() -> rows == null ? null : rows.countStuck(), database);
        });
        this.neglect = reading(() -> table.get() instanceof JdbcOutbox rows
                ? CompletableFuture.supplyAsync(rows::neglect, database)
                : CompletableFuture.completedFuture(null));
    }

    private <T> PolledValue<T> reading(Supplier<CompletableFuture<T>> source) {
        // A question asked during the shutdown would connect again.
        return new PolledValue<>(() -> running ? source.get() : CompletableFuture.completedFuture(null), timer);
    }

    Collection<Listener> listeners() {
        return listeners.get();
    }

    Map<String, BrokerClient> brokers() {
        return brokers.get();
    }

    @Nullable
    Outbox outbox() {
        return outbox;
    }

    Stream<String> otherProblems() {
        return otherProblems.get();
    }

    static List<Stage> stages(Listener listener) {
        ListenerSettings settings = listener.settings();
        Queues queues = settings.queues();
        List<Stage> stages = new ArrayList<>(List.of(new Stage("work", queues.work(), null)));
        String delayed = releasesScheduledSends(listener) ? "scheduled" : "retry";
        settings.queuedDelays().forEach(delay -> stages.add(new Stage(delayed, queues.retry(delay), Text.of(delay))));
        stages.add(new Stage("suspect", queues.suspects(), null));
        stages.add(new Stage(PARKED, queues.deadLetters(), null));
        return stages;
    }

    static boolean releasesScheduledSends(Listener listener) {
        return ScheduledSends.LADDER.equals(listener.settings().retries());
    }

    /** The scheduled sends that are not yet due. Null if a depth is unknown. */
    @Nullable
    Long scheduled(Listener listener) {
        List<@Nullable Integer> depths = new ArrayList<>();
        stages(listener).stream()
                .filter(stage -> stage.delay() != null)
                .forEach(stage -> depths.add(depth(listener, stage).latest()));
        return depths.contains(null)
                ? null
                : depths.stream().mapToLong(Objects::requireNonNull).sum();
    }

    PolledValue<Integer> depth(Listener listener, Stage stage) {
        return readings.computeIfAbsent(
                new Subject(listener.broker(), stage.queue()),
                key -> reading(
                        stage.kind().equals(PARKED)
                                ? new ParkedDepth(listener.broker(), stage.queue())
                                : () -> listener.broker()
                                        .declarer()
                                        .inspect(stage.queue())
                                        .thenApply(queue -> queue == null ? null : queue.getMessageCount())));
    }

    @Override
    public void removed(Listener listener) {
        for (Stage stage : stages(listener)) {
            PolledValue<Integer> depth = readings.remove(new Subject(listener.broker(), stage.queue()));
            if (depth != null) {
                depth.forget();
            }
        }
    }

    /** Its value means nothing: taking it makes the publisher find out whether it could send. */
    PolledValue<Integer> probe(BrokerClient broker) {
        return readings.computeIfAbsent(
                new Subject(broker, null),
                key -> reading(() -> broker.health().probe().thenApply(done -> 0)));
    }

    PolledValue<Outbox.Backlog> backlog() {
        return backlog;
    }

    PolledValue<JdbcOutbox.Neglect> neglect() {
        return neglect;
    }

    PolledValue<Long> stuckRows() {
        return stuckRows;
    }

    /** Takes these readings and probes every broker, but waits only a moment for the answers. */
    void refresh(Stream<PolledValue<?>> wanted) {
        Stream<PolledValue<?>> probes = brokers().values().stream().map(this::probe);
        Wait.finished(Wait.forAll(Stream.concat(probes, wanted).map(PolledValue::refresh)), REFRESH_TIMEOUT);
    }

    @Override
    public void start() {
        running = true;
    }

    @Override
    public void stop() {
        running = false;
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    @Override
    public void close() {
        timer.close();
        database.close();
    }
}

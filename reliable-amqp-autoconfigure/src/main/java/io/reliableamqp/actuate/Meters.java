package io.reliableamqp.actuate;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.Timer;
import io.reliableamqp.Outbox;
import io.reliableamqp.RefusedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerChanges;
import io.reliableamqp.listen.Outcome;
import io.reliableamqp.listen.OutcomeObserver;
import io.reliableamqp.publish.BrokerClient;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The meters under {@code reliable.amqp}. Tags come from the configuration and never from a message, and each timer is
 * looked up once. A gauge reads memory only, and is NaN while its value is unknown.
 */
public final class Meters implements OutcomeObserver, ListenerChanges {

    private static final String PREFIX = "reliable.amqp.";

    private final MeterRegistry registry;
    private final Monitor monitor;
    private final Map<String, ListenerMeters> byListener = new ConcurrentHashMap<>();
    private final Set<BrokerClient> measured = ConcurrentHashMap.newKeySet();

    private record ListenerMeters(Map<Outcome, Timer> handlings, List<Meter> all) {}

    public Meters(MeterRegistry registry, Monitor monitor) {
        this.registry = registry;
        this.monitor = monitor;
    }

    public void measure(String name, BrokerClient broker) {
        if (!measured.add(broker)) {
            return;
        }
        Tags tags = Tags.of("broker", name);
        Timer confirmed = timer("sends", tags, "confirmed");
        Timer unroutable = timer("sends", tags, "unroutable");
        Timer refused = timer("sends", tags, "refused");
        Timer unconfirmed = timer("sends", tags, "unconfirmed");
        broker.publisher()
                .onOutcome((failure, nanos) -> (failure == null
                                ? confirmed
                                : failure instanceof UnroutableException
                                        ? unroutable
                                        : failure instanceof RefusedException ? refused : unconfirmed)
                        .record(nanos, NANOSECONDS));
        gauge("unconfirmed", tags, broker.health()::unconfirmed);
        gauge("sending.up", tags, () -> broker.health().problem() == null ? 1 : 0);
        gauge("blocked", tags, () -> {
            monitor.probe(broker).latest();
            Outage outage = broker.publishing().outage();
            return outage != null && outage.isAlarm() ? 1 : 0;
        });
    }

    @Override
    public void observe(String listenerId, BasicProperties properties, byte[] body, Outcome outcome, long nanos) {
        ListenerMeters meters = byListener.get(listenerId);
        if (meters != null) {
            requireNonNull(meters.handlings.get(outcome)).record(nanos, NANOSECONDS);
        }
    }

    @Override
    public void added(Listener listener) {
        Tags tags = Tags.of("listener", listener.settings().id());
        // A counter that appears with its first event shows no increase.
        Map<Outcome, Timer> handlings = new EnumMap<>(Outcome.class);
        for (Outcome each : Outcome.values()) {
            handlings.put(each, timer("handlings", tags, each.name().toLowerCase(Locale.ROOT)));
        }
        List<Meter> all = new ArrayList<>(handlings.values());
        all.add(gauge("listener.up", tags, () -> listener.status().problem() == null ? 1 : 0));
        all.add(gauge("listener.paused", tags, () -> listener.isStarted() ? 0 : 1));
        all.add(gauge("listener.waiting", tags, () -> listener.status().waiting() == null ? 0 : 1));
        all.add(gauge("listener.held", tags, () -> listener.status().held()));
        all.add(gauge(
                "listener.oldest.seconds",
                tags,
                () -> listener.status().oldest().toMillis() / 1000.0));
        for (Monitor.Stage stage : Monitor.stages(listener)) {
            all.add(gauge(
                    "depth",
                    tags.and("stage", stage.kind(), "queue", stage.queue()),
                    monitor.depth(listener, stage)::latest));
        }
        byListener.put(listener.settings().id(), new ListenerMeters(handlings, all));
    }

    @Override
    public void removed(Listener listener) {
        requireNonNull(byListener.remove(listener.settings().id())).all.forEach(registry::remove);
    }

    public void measureOutbox() {
        if (monitor.outbox() != null) {
            backlog("outbox.rows", Outbox.Backlog::rows);
            backlog("outbox.oldest.seconds", backlog -> backlog.oldestAge().toMillis() / 1000.0);
        }
    }

    private void backlog(String name, Function<Outbox.Backlog, Number> value) {
        gauge(name, Tags.empty(), () -> {
            Outbox.Backlog latest = monitor.backlog().latest();
            return latest == null ? null : value.apply(latest);
        });
    }

    private Timer timer(String name, Tags tags, String outcome) {
        return Timer.builder(PREFIX + name).tags(tags).tag("outcome", outcome).register(registry);
    }

    private Gauge gauge(String name, Tags tags, Supplier<@Nullable Number> value) {
        return Gauge.builder(PREFIX + name, () -> requireNonNullElse(value.get(), Double.NaN))
                .tags(tags)
                .register(registry);
    }
}

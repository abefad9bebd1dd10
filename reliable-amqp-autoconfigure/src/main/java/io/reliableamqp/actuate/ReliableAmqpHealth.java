package io.reliableamqp.actuate;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerStatus;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** DOWN while a started listener cannot do its work, or sends cannot be confirmed. It waits at most a second. */
public final class ReliableAmqpHealth {

    private final Monitor monitor;

    public ReliableAmqpHealth(Monitor monitor) {
        this.monitor = monitor;
    }

    /** What a health indicator says. Boot 3 and Boot 4 each have their own type for that. */
    public record Report(String status, Map<String, Object> details) {}

    public Report report() {
        monitor.refresh(Stream.of(monitor.neglect(), monitor.stuckRows()));
        List<String> problems = new ArrayList<>(monitor.otherProblems().toList());
        List<String> undeclared = new ArrayList<>();
        monitor.brokers().forEach((name, broker) -> {
            String problem = broker.health().problem();
            if (problem != null) {
                problems.add("Sending through '" + name + "': " + problem);
            }
            if (broker.isSpringsConnectionBlocked()) {
                problems.add("An alarm blocks Spring's own connection of '" + name + "', and so its plain listeners");
            }
            broker.declarer().problems().forEach((what, why) -> undeclared.add(what.describe() + ": " + why));
        });
        List<String> warnings = new ArrayList<>();
        var neglect = monitor.neglect().latest();
        if (neglect != null) {
            (neglect.ours() ? problems : warnings).add(neglect.description());
        }
        long stuck = requireNonNullElse(monitor.stuckRows().latest(), 0L);
        if (stuck > 0) {
            warnings.add(stuck + " outbox row(s) are stuck");
        }
        Map<String, Object> listeners = new TreeMap<>();
        for (Listener listener : monitor.listeners()) {
            ListenerStatus status = listener.status();
            if (status.state() == ListenerStatus.State.DOWN) {
                problems.add("Listener '" + listener.settings().id() + "': " + status.problem());
            }
            listener.warnings()
                    .forEach(warning ->
                            warnings.add("Listener '" + listener.settings().id() + "': " + warning));
            List<Monitor.Stage> stages = Monitor.stages(listener);
            Object parked =
                    monitor.depth(listener, stages.get(stages.size() - 1)).latest();
            Map<String, Object> details = new TreeMap<>(
                    Map.of("state", status.state().name(), "parked", requireNonNullElse(parked, "unknown")));
            ListenerStatus.Wait waiting = status.waiting();
            if (waiting != null) {
                details.put("cause", waiting.cause());
                details.put(
                        "nextTry", Instant.now().plus(waiting.untilNextTry()).toString());
            }
            if (Monitor.releasesScheduledSends(listener)) {
                details.put("scheduled", requireNonNullElse(monitor.scheduled(listener), "unknown"));
            }
            listeners.put(listener.settings().id(), details);
        }
        return new Report(
                problems.isEmpty() ? "UP" : "DOWN",
                new Json()
                        .with("problems", problems)
                        .with("warnings", warnings)
                        .with("listeners", listeners)
                        .with("undeclared", undeclared));
    }
}

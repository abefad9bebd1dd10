package io.reliableamqp.actuate;

import io.reliableamqp.Outbox;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerStatus;
import io.reliableamqp.publish.BrokerClient;
import java.time.Instant;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The state of everything, as the endpoint's root gives it. It touches no dead letter, so it may be polled. */
record Overview(Monitor monitor, RecentRates rates, Jobs jobs, EndpointProperties settings, boolean writable) {

    Json take() {
        // Before the depths, so that those include what a job that has ended did.
        List<Json> knownJobs = jobs.describe();
        monitor.refresh(Stream.concat(
                Stream.of(monitor.backlog(), monitor.stuckRows()),
                monitor.listeners().stream()
                        .flatMap(listener ->
                                Monitor.stages(listener).stream().map(stage -> monitor.depth(listener, stage)))));
        return new Json()
                .with("writable", writable)
                .with(
                        "shows",
                        new Json()
                                .with("errors", settings.showErrors())
                                .with("headers", settings.showHeaders())
                                .with("payloads", settings.showPayloads()))
                .with(
                        "brokers",
                        monitor.brokers().entrySet().stream()
                                .map(each -> of(each.getKey(), each.getValue()))
                                .toList())
                .with("listeners", monitor.listeners().stream().map(this::of).toList())
                .with("outbox", monitor.outbox() == null ? null : outbox())
                .with("jobs", knownJobs);
    }

    private static Json of(String name, BrokerClient broker) {
        return new Json()
                .with("name", name)
                .with("problem", broker.health().problem())
                .with("unconfirmed", broker.health().unconfirmed());
    }

    private Json of(Listener listener) {
        String id = listener.settings().id();
        ListenerStatus status = listener.status();
        List<Json> stages = Monitor.stages(listener).stream()
                .map(stage -> new Json()
                        .with("stage", stage.kind())
                        .with("queue", stage.queue())
                        .with("delay", stage.delay())
                        .with("depth", depth(listener, stage)))
                .toList();
        return new Json()
                .with("id", id)
                .with("state", status.state().name())
                .with("problem", status.problem())
                .with("waiting", status.waiting() == null ? null : of(status.waiting()))
                .with("warnings", listener.warnings())
                .with("concurrency", listener.settings().concurrency())
                .with("prefetch", status.prefetch())
                .with("inFlight", status.held())
                .with("oldestSeconds", status.oldest().toSeconds())
                .with("scheduled", Monitor.releasesScheduledSends(listener) ? monitor.scheduled(listener) : null)
                .with("queues", stages)
                .with(
                        "recent",
                        new Json()
                                .with("stepSeconds", RecentRates.STEP_SECONDS)
                                .with("handled", rates.handled(id))
                                .with("failed", rates.failed(id)));
    }

    private static Json of(ListenerStatus.Wait waiting) {
        return new Json()
                .with("cause", waiting.cause())
                .with("nextTry", Instant.now().plus(waiting.untilNextTry()));
    }

    private @Nullable Integer depth(Listener listener, Monitor.Stage stage) {
        Integer scanned = stage.kind().equals(Monitor.PARKED)
                ? jobs.parked(listener.settings().id())
                : null;
        return scanned != null ? scanned : monitor.depth(listener, stage).latest();
    }

    private Json outbox() {
        Outbox.Backlog backlog = monitor.backlog().latest();
        return new Json()
                .with("rows", backlog == null ? null : backlog.rows())
                .with(
                        "oldestSeconds",
                        backlog == null ? null : backlog.oldestAge().toSeconds())
                .with("stuck", monitor.stuckRows().latest());
    }
}

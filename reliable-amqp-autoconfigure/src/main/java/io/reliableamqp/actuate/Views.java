package io.reliableamqp.actuate;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.Outbox;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerStatus;
import io.reliableamqp.support.Text;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.boot.actuate.endpoint.OperationResponseBody;

/** What the endpoint answers. The one place that decides what is revealed: what is hidden is left out. */
record Views(Monitor monitor, EndpointProperties settings) {

    private static final int BODY_BYTES = 8 * 1024;

    /** Touches no dead letter, so it may be polled. */
    Map<String, Object> overview(boolean writable) {
        monitor.refresh(Stream.concat(
                Stream.of(monitor.backlog()),
                monitor.listeners().stream()
                        .flatMap(listener ->
                                Monitor.stages(listener).stream().map(stage -> monitor.depth(listener, stage)))));
        Outbox.Backlog backlog = monitor.backlog().latest();
        return new Json()
                .with("writable", writable)
                .with(
                        "brokers",
                        monitor.brokers().entrySet().stream()
                                .map(each -> new Json()
                                        .with("name", each.getKey())
                                        .with(
                                                "problem",
                                                each.getValue().health().problem())
                                        .with(
                                                "unconfirmed",
                                                each.getValue().health().unconfirmed()))
                                .toList())
                .with("listeners", monitor.listeners().stream().map(this::of).toList())
                .with(
                        "outbox",
                        monitor.outbox() == null
                                ? null
                                : new Json()
                                        .with("rows", backlog == null ? null : backlog.rows())
                                        .with(
                                                "oldestSeconds",
                                                backlog == null
                                                        ? null
                                                        : backlog.oldestAge().toSeconds()));
    }

    private Json of(Listener listener) {
        ListenerStatus status = listener.status();
        List<Json> stages = Monitor.stages(listener).stream()
                .map(stage -> new Json()
                        .with("stage", stage.kind())
                        .with("queue", stage.queue())
                        .with("delay", stage.delay())
                        .with("depth", monitor.depth(listener, stage).latest()))
                .toList();
        return new Json()
                .with("id", listener.settings().id())
                .with("state", status.state().name())
                .with("problem", status.problem())
                .with("warnings", listener.warnings())
                .with("concurrency", listener.settings().concurrency())
                .with("prefetch", status.prefetch())
                .with("inFlight", status.held())
                .with("oldestSeconds", status.oldest().toSeconds())
                .with("scheduled", Monitor.releasesScheduledSends(listener) ? monitor.scheduled(listener) : null)
                .with("queues", stages);
    }

    Json of(DeadLetter letter) {
        MessageProperties properties = letter.message().getMessageProperties();
        Map<String, String> headers = new TreeMap<>();
        properties.getHeaders().forEach((name, value) -> headers.put(name, Text.oneLine(value)));
        byte[] body = letter.message().getBody();
        return new Json()
                .with("id", letter.id())
                .with("reason", letter.reason())
                .with("exception", letter.exception())
                .with("attempts", letter.attempts())
                .with("failedAt", Objects.toString(letter.failedAt(), null))
                .with("exchange", letter.exchange())
                .with("routingKey", letter.routingKey())
                .with("bytes", body.length)
                .with("error", settings.showErrors() ? requireNonNullElse(letter.error(), "") : null)
                .with("stack", settings.showErrors() ? letter.stack() : null)
                .with("headers", settings.showHeaders() ? headers : null)
                .with(
                        "body",
                        settings.showPayloads() ? new String(body, 0, Math.min(body.length, BODY_BYTES), UTF_8) : null);
    }

    Json of(Outbox.StuckRow row) {
        return new Json()
                .with("id", Long.toString(row.id()))
                .with("messageId", row.messageId())
                .with("exchange", row.exchange())
                .with("routingKey", row.routingKey())
                .with("createdAt", row.createdAt().toString())
                .with("attempts", row.attempts())
                .with("nextAttemptAt", row.nextAttemptAt().toString())
                .with("error", settings.showErrors() ? row.error() : null);
    }

    /** Written by the actuator's own mapper, whatever the application has set on its own. */
    static final class Json extends LinkedHashMap<String, Object> implements OperationResponseBody {
        Json with(String name, @Nullable Object value) {
            if (value != null) {
                put(name, value);
            }
            return this;
        }
    }
}

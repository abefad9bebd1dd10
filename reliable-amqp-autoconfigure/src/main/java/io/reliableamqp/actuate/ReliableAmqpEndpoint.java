package io.reliableamqp.actuate;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.Outbox;
import io.reliableamqp.actuate.Views.Json;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.security.Principal;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpException;
import org.springframework.boot.actuate.endpoint.Access;
import org.springframework.boot.actuate.endpoint.SecurityContext;
import org.springframework.boot.actuate.endpoint.annotation.ReadOperation;
import org.springframework.boot.actuate.endpoint.annotation.Selector;
import org.springframework.boot.actuate.endpoint.annotation.WriteOperation;
import org.springframework.boot.actuate.endpoint.web.WebEndpointResponse;
import org.springframework.boot.actuate.endpoint.web.annotation.WebEndpoint;
import org.springframework.dao.DataAccessException;
import org.springframework.transaction.TransactionException;

/** The endpoint {@code reliableamqp}. Names travel as parameters, because they may hold what a path cannot. */
@WebEndpoint(id = ReliableAmqpEndpoint.ID, defaultAccess = Access.READ_ONLY)
public final class ReliableAmqpEndpoint {

    public static final String ID = "reliableamqp";

    private static final Logger log = LoggerFactory.getLogger(ReliableAmqpEndpoint.class);
    private static final int USUAL_LIMIT = 100;
    private static final int MAX_LIMIT = 1000;

    private final Monitor monitor;
    private final Views views;
    private final DeadLetters deadLetters;
    private final Function<String, Listener> listeners;
    private final boolean writable;

    /** @param writable only tells the page; Boot enforces access */
    public ReliableAmqpEndpoint(
            Monitor monitor,
            DeadLetters deadLetters,
            Function<String, Listener> listeners,
            EndpointProperties settings,
            boolean writable) {
        this.monitor = monitor;
        this.views = new Views(monitor, settings);
        this.deadLetters = deadLetters;
        this.listeners = listeners;
        this.writable = writable;
    }

    @ReadOperation
    public Map<String, Object> overview() {
        return views.overview(writable);
    }

    @ReadOperation
    public WebEndpointResponse<Object> view(@Selector String view, @Nullable String listener, @Nullable Integer limit) {
        int most = Math.min(requireNonNullElse(limit, USUAL_LIMIT), MAX_LIMIT);
        return switch (view) {
            case "dead-letters" ->
                answer(() -> new Json()
                        .with(
                                "deadLetters",
                                deadLetters.peek(required("listener", listener), most).stream()
                                        .map(views::of)
                                        .toList()));
            case "outbox" ->
                answer(() -> new Json()
                        .with(
                                "stuck",
                                outbox().stuck(most).stream().map(views::of).toList()));
            default -> Page.part(view);
        };
    }

    @WriteOperation
    public WebEndpointResponse<Object> act(
            SecurityContext security,
            @Selector String action,
            @Nullable String listener,
            @Nullable String id,
            @Nullable String exception,
            @Nullable String reason,
            @Nullable Integer limit,
            @Nullable Boolean all) {
        Principal principal = security.getPrincipal();
        String who = principal == null ? "An anonymous user" : "User '" + Text.oneLine(principal.getName()) + "'";
        Json request = new Json()
                .with("listener", listener)
                .with("id", id)
                .with("exception", exception)
                .with("reason", reason)
                .with("limit", limit)
                .with("all", all);
        // Also before, since the process may not live to the end of a long replay.
        log.info("{} asks to {} {}", who, Text.oneLine(action), Text.oneLine(request));
        Supplier<Selection> selection = () -> {
            // Boot ignores a misspelt parameter, which must not widen a selection to everything.
            if (id == null && exception == null && reason == null && !Boolean.TRUE.equals(all)) {
                throw new IllegalArgumentException("Nothing is selected. Give id, exception or reason, or all: true.");
            }
            return new Selection(
                    id == null ? null : Set.of(id), exception, reason, requireNonNullElse(limit, Integer.MAX_VALUE));
        };
        WebEndpointResponse<Object> response = answer(() -> switch (action) {
            case "pause" ->
                applied(listeners.apply(required("listener", listener)).stop(), "Paused");
            case "resume" ->
                applied(listeners.apply(required("listener", listener)).start(), "Resumed");
            case "replay" -> count(deadLetters.replay(required("listener", listener), selection.get()));
            case "discard" -> count(deadLetters.discard(required("listener", listener), selection.get()));
            case "retry-outbox" -> count(Boolean.TRUE.equals(all) ? outbox().retryAll() : outbox().retry(row(id)));
            case "discard-outbox" -> count(outbox().discard(row(id)));
            default ->
                throw new IllegalArgumentException(
                        "Unknown action. Use pause, resume, replay, discard, retry-outbox or discard-outbox.");
        });
        log.info("{} asked to {}: {}", who, Text.oneLine(action), Text.oneLine(response.getBody()));
        return response;
    }

    private static Json applied(Future<?> change, String what) {
        Wait.finished(change, Duration.ofSeconds(1));
        return new Json().with("message", what + " on this instance only, until it restarts.");
    }

    private static Json count(int count) {
        return new Json().with("count", count);
    }

    private static List<Long> row(@Nullable String id) {
        if (!required("id", id).matches("\\d{1,18}")) {
            throw new IllegalArgumentException("The id of an outbox row is a number. Take it from the outbox view.");
        }
        return List.of(Long.valueOf(id));
    }

    private static String required(String name, @Nullable String value) {
        if (value == null) {
            throw new IllegalArgumentException("The parameter '" + name + "' is missing.");
        }
        return value;
    }

    private Outbox outbox() {
        Outbox outbox = monitor.outbox();
        if (outbox == null) {
            throw new IllegalArgumentException("There is no outbox: reliable-amqp.outbox.enabled is false.");
        }
        return outbox;
    }

    private static WebEndpointResponse<Object> answer(Supplier<Json> work) {
        try {
            return new WebEndpointResponse<>(work.get());
        } catch (IllegalArgumentException e) {
            return failed(WebEndpointResponse.STATUS_BAD_REQUEST, e.getMessage());
        } catch (AmqpException e) {
            return failed(WebEndpointResponse.STATUS_SERVICE_UNAVAILABLE, e.getMessage());
        } catch (DataAccessException | TransactionException e) {
            return failed(
                    WebEndpointResponse.STATUS_SERVICE_UNAVAILABLE,
                    "The database cannot be used: " + e.getClass().getSimpleName());
        }
    }

    private static WebEndpointResponse<Object> failed(int status, @Nullable String why) {
        return new WebEndpointResponse<>(new Json().with("error", why), status);
    }
}

package io.reliableamqp.actuate;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.Outbox;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.security.Principal;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.format.DateTimeParseException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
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
import org.springframework.lang.Nullable;
import org.springframework.transaction.TransactionException;
import org.springframework.util.MimeType;

/** The endpoint {@code reliableamqp}. Names travel as parameters, because they may hold what a path cannot. */
@WebEndpoint(id = ReliableAmqpEndpoint.ID, defaultAccess = Access.READ_ONLY)
@SuppressWarnings("deprecation") // To Boot 3 a parameter is optional only with Spring's own @Nullable.
public final class ReliableAmqpEndpoint {

    public static final String ID = "reliableamqp";

    private static final Logger log = LoggerFactory.getLogger(ReliableAmqpEndpoint.class);
    private static final MimeType DOWNLOAD = MimeType.valueOf("application/octet-stream");
    private static final int USUAL_LIMIT = 100;
    private static final int MAX_LIMIT = 1000;

    private final Monitor monitor;
    private final Jobs jobs;
    private final Function<String, Listener> listeners;
    private final Summaries summaries = new Summaries();
    private final Overview overview;
    private final MessageViews messages;
    private final DeadLetterViews deadLetters;

    /** @param writable only tells the page; Boot enforces access */
    public ReliableAmqpEndpoint(
            Monitor monitor,
            RecentRates rates,
            Jobs jobs,
            Function<String, Listener> listeners,
            EndpointProperties settings,
            boolean writable) {
        this.monitor = monitor;
        this.jobs = jobs;
        this.listeners = listeners;
        this.overview = new Overview(monitor, rates, jobs, settings, writable);
        this.messages = new MessageViews(settings);
        this.deadLetters = new DeadLetterViews(jobs, summaries, messages);
    }

    @ReadOperation
    public Map<String, Object> overview() {
        return overview.take();
    }

    @ReadOperation
    public WebEndpointResponse<Object> view(
            @Selector(match = Selector.Match.ALL_REMAINING) String[] view,
            @Nullable String listener,
            @Nullable String selection,
            @Nullable String id,
            @Nullable String exception,
            @Nullable String reason,
            @Nullable String routingKey,
            @Nullable String from,
            @Nullable String until,
            @Nullable String text,
            @Nullable Integer offset,
            @Nullable Integer limit) {
        int skipped = requireNonNullElse(offset, 0);
        int most = Math.min(requireNonNullElse(limit, USUAL_LIMIT), MAX_LIMIT);
        Supplier<Selection> sought =
                () -> narrow(select(listener, selection, id, exception, reason), routingKey, from, until, text);
        String path = String.join("/", view);
        return answer(() -> switch (path) {
            case "summary" -> ok(deadLetters.summary(known(listener), sought.get()));
            case "dead-letters" ->
                ok(
                        selection == null && offset == null
                                ? deadLetters.oldest(
                                        known(listener), sought.get().withLimit(most))
                                : deadLetters.page(known(listener), required("selection", selection), skipped, most));
            case "download" -> new WebEndpointResponse<>(deadLetters.download(known(listener), sought.get()), DOWNLOAD);
            case "outbox" -> ok(stuckRows(skipped, most));
            default -> Page.part(path);
        });
    }

    @WriteOperation
    public WebEndpointResponse<Object> act(
            SecurityContext security,
            @Selector String action,
            @Nullable String listener,
            @Nullable String selection,
            @Nullable String id,
            @Nullable String exception,
            @Nullable String reason,
            @Nullable String routingKey,
            @Nullable String from,
            @Nullable String until,
            @Nullable String text,
            @Nullable Integer limit,
            @Nullable Boolean all,
            @Nullable Integer perSecond,
            @Nullable Boolean background,
            @Nullable Long notAfter) {
        Principal principal = security.getPrincipal();
        String who = principal == null ? "An anonymous user" : "User '" + Text.oneLine(principal.getName()) + "'";
        Json request = new Json()
                .with("listener", listener)
                .with("selection", selection)
                .with("id", id)
                .with("exception", exception)
                .with("reason", reason)
                .with("routingKey", routingKey)
                .with("from", from)
                .with("until", until)
                // It may be part of a payload.
                .with("text", text == null ? null : "(given)")
                .with("limit", limit)
                .with("all", all)
                .with("perSecond", perSecond);
        // Also before, since the process may not live to the end of a long replay.
        log.info("{} asks to {} {}", who, Text.oneLine(action), Text.oneLine(request));
        Consumer<@org.jspecify.annotations.Nullable Object> logOutcome =
                outcome -> log.info("{} asked to {}: {}", who, Text.oneLine(action), Text.oneLine(outcome));
        Supplier<Selection> selected = () -> {
            // Boot ignores a misspelt parameter, which must not widen a selection to everything.
            if (selection == null && id == null && exception == null && reason == null && !Boolean.TRUE.equals(all)) {
                throw new IllegalArgumentException(
                        "Nothing is selected. Give selection, id, exception or reason, or all: true.");
            }
            return narrow(select(listener, selection, id, exception, reason), routingKey, from, until, text)
                    .withLimit(requireNonNullElse(limit, Integer.MAX_VALUE));
        };
        WebEndpointResponse<Object> response = answer(() -> {
            if (notAfter != null && System.currentTimeMillis() > notAfter) {
                throw new IllegalArgumentException("The request arrived too late, and nothing was done.");
            }
            return ok(
                    switch (action) {
                        case "pause" -> applied(listeners.apply(known(listener)).stop(), "Paused");
                        case "resume" ->
                            applied(listeners.apply(known(listener)).start(), "Resumed");
                        case "replay", "discard" -> {
                            Jobs.Job job = start(action, known(listener), selected.get(), perSecond);
                            yield Boolean.TRUE.equals(background)
                                    ? detach(job, logOutcome)
                                    : count(job.count().join());
                        }
                        case "stop" -> {
                            jobs.stop(required("id", id));
                            yield new Json().with("message", "Stopping.");
                        }
                        case "retry-outbox" ->
                            count(Boolean.TRUE.equals(all) ? outbox().retryAll() : outbox().retry(row(id)));
                        case "discard-outbox" -> count(outbox().discard(row(id)));
                        default ->
                            throw new IllegalArgumentException(
                                    "Unknown action. Use pause, resume, replay, discard, stop, retry-outbox or discard-outbox.");
                    });
        });
        logOutcome.accept(response.getBody());
        return response;
    }

    private Selection select(
            @Nullable String listener,
            @Nullable String name,
            @Nullable String id,
            @Nullable String exception,
            @Nullable String reason) {
        List<Long> fingerprints =
                name == null ? null : summaries.selection(known(listener), name).fingerprints();
        Selection wide = new Selection(null, exception, reason, null, fingerprints, Integer.MAX_VALUE);
        return id == null ? wide : messages.withId(wide, id);
    }

    private Selection narrow(
            Selection wide,
            @Nullable String routingKey,
            @Nullable String from,
            @Nullable String until,
            @Nullable String text) {
        Selection narrow = routingKey == null
                ? wide
                : wide.matching(letter -> letter.routingKey().equals(routingKey));
        if (from != null || until != null) {
            Instant first = from == null ? Instant.MIN : time(from);
            Instant end = until == null ? Instant.MAX : time(until);
            narrow = narrow.matching(letter -> letter.failedAt() != null
                    && !letter.failedAt().isBefore(first)
                    && letter.failedAt().isBefore(end));
        }
        return text == null ? narrow : narrow.matching(messages.containing(text));
    }

    private static Instant time(String text) {
        try {
            return OffsetDateTime.parse(text).toInstant();
        } catch (DateTimeParseException e) {
            throw new IllegalArgumentException("Give from and until as in 2026-03-01T14:30:00Z.", e);
        }
    }

    private Jobs.Job start(String action, String listener, Selection selection, @Nullable Integer perSecond) {
        if (perSecond != null && (perSecond < 1 || action.equals("discard"))) {
            throw new IllegalArgumentException("perSecond is for a replay, and is 1 or more.");
        }
        List<Long> exact = selection.fingerprints();
        Json details = new Json()
                .with("expected", exact == null ? null : Math.min(exact.size(), selection.limit()))
                .with("perSecond", perSecond);
        return jobs.write(listener, action, details, letters -> {
            if (action.equals("discard")) {
                return letters.discard(listener, selection);
            }
            return perSecond == null
                    ? letters.replay(listener, selection)
                    : letters.replay(listener, selection, perSecond);
        });
    }

    @SuppressWarnings("FutureReturnValueIgnored") // The failure is logged.
    private static Json detach(Jobs.Job job, Consumer<@org.jspecify.annotations.Nullable Object> logOutcome) {
        job.count()
                .whenComplete(
                        (count, failure) -> logOutcome.accept(failure == null ? count(count) : failure.getMessage()));
        return new Json().with("job", job.id());
    }

    private Json stuckRows(int offset, int limit) {
        if (offset < 0 || limit < 0) {
            throw new IllegalArgumentException("The offset and the limit are zero or more.");
        }
        List<Json> rows =
                outbox().stuck(offset, limit).stream().map(messages::show).toList();
        return new Json().with("stuck", rows).with("count", outbox().countStuck());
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

    private String known(@Nullable String listener) {
        return listeners.apply(required("listener", listener)).settings().id();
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

    private interface Work {
        WebEndpointResponse<Object> get() throws IOException;
    }

    private static WebEndpointResponse<Object> ok(Json body) {
        return new WebEndpointResponse<>(body);
    }

    private static WebEndpointResponse<Object> answer(Work work) {
        try {
            return work.get();
        } catch (IllegalArgumentException e) {
            return failed(WebEndpointResponse.STATUS_BAD_REQUEST, e.getMessage());
        } catch (AmqpException | CancellationException | IOException e) {
            return failed(WebEndpointResponse.STATUS_SERVICE_UNAVAILABLE, e.getMessage());
        } catch (CompletionException e) {
            return failed(
                    WebEndpointResponse.STATUS_SERVICE_UNAVAILABLE,
                    requireNonNullElse(e.getCause(), e).getMessage());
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

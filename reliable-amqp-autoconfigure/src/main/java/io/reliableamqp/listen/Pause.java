package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MINUTES;

import io.reliableamqp.support.Backoff;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * A listener's wait for its dependency. The channel stays open, so a pause costs the broker nothing. While it lasts one
 * message is tried now and then, and the first success ends it.
 */
final class Pause {

    /** Fewer may be bad luck, or bad messages. */
    private static final int FAILURES_OF_AN_OUTAGE = 3;

    /** Work resumes within two of the longest gaps, even if one try falls to a bad message. */
    private static final Backoff GAPS = new Backoff(Duration.ofMillis(250), Duration.ofSeconds(14));

    /** With nothing to try for this long, other instances have done the work. */
    private static final long LAPSE = MINUTES.toNanos(1);

    private static final long LOG_INTERVAL = MINUTES.toNanos(1);
    private static final int MOST_REMEMBERED = 10_000;

    private final Effects effects;

    /** When each message first failed without being blamed, oldest first. It may come back through a retry queue. */
    private final Map<String, Long> excusedAt = new LinkedHashMap<>();

    /** Null unless it is paused. */
    private @Nullable String cause;

    private int failuresInARow;
    private int tries;
    private long lastSuccessBegan = Long.MIN_VALUE;
    private long lastSuccess = Long.MIN_VALUE;
    private long askedUntil;
    private long nextTry;

    /** A try that hangs must not keep the next from finding that the dependency is back. */
    private long runningTryCountsUntil;

    private long mayLogFrom;
    private boolean logged;

    Pause(Effects effects) {
        this.effects = effects;
    }

    long opensAt() {
        return Math.max(askedUntil, cause == null ? 0 : Math.max(nextTry, runningTryCountsUntil));
    }

    boolean wasAskedFor(long now) {
        return now < askedUntil;
    }

    void attemptBegan(long now) {
        if (cause != null) {
            runningTryCountsUntil = now + GAPS.after(++tries).toNanos();
        }
    }

    void gotVerdict() {
        runningTryCountsUntil = 0;
    }

    /** A handler has asked for it. Handlers that were already running and succeed do not end it. */
    void until(long time, String why, long now) {
        askedUntil = Math.max(askedUntil, time);
        tries = 0;
        begin(why, now);
    }

    /**
     * For a failure that {@code pauseOn} names. Returns whether the message is to blame, as it is if it has failed both
     * before and after another succeeded. One failure proves nothing: it may be the first of an outage.
     */
    boolean blames(String message, String why, long now) {
        Long excused = excusedAt.putIfAbsent(message, now);
        if (excusedAt.size() > MOST_REMEMBERED) {
            excusedAt.remove(excusedAt.keySet().iterator().next());
        }
        if (cause == null && excused != null && lastSuccessBegan >= excused) {
            excusedAt.put(message, now);
            return true;
        }
        if (++failuresInARow >= FAILURES_OF_AN_OUTAGE || cause != null) {
            nextTry = now + GAPS.after(tries + 1).toNanos();
            begin(why, now);
        }
        return false;
    }

    private void begin(String why, long now) {
        cause = why;
        if (!logged && now >= mayLogFrom) {
            logged = true;
            mayLogFrom = now + LOG_INTERVAL;
            effects.pauses(why);
        }
    }

    /** @param began when its attempt began */
    void succeeded(long began, long now) {
        lastSuccessBegan = Math.max(lastSuccessBegan, began);
        lastSuccess = now;
        failuresInARow = 0;
        if (cause != null && now >= askedUntil) {
            cause = null;
            tries = 0;
            if (logged) {
                logged = false;
                effects.resumes();
            }
        }
    }

    boolean succeededSince(long time) {
        return lastSuccess >= time;
    }

    void shortenWait(LongUnaryOperator sooner) {
        askedUntil = sooner.applyAsLong(askedUntil);
        nextTry = sooner.applyAsLong(nextTry);
    }

    /** The listener has been resumed by hand, which overrules what a handler asked for. */
    void tryAtOnce() {
        askedUntil = 0;
        nextTry = 0;
    }

    /** Null unless it is waiting. */
    ListenerStatus.@Nullable Wait status(long now) {
        return cause == null || now - opensAt() > LAPSE
                ? null
                : new ListenerStatus.Wait(cause, Duration.ofNanos(Math.max(0, opensAt() - now)));
    }
}

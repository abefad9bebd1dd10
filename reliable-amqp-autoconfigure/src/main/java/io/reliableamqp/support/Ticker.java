package io.reliableamqp.support;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/** Runs a check at intervals, but only while there is something to check, so that an idle application costs nothing. */
public final class Ticker {

    private static final Consumer<Ticker> KEEP_TICKING = Ticker::keepTicking;

    private final Scheduler timer;
    private final Duration interval;
    private final BooleanSupplier check;
    private final AtomicBoolean scheduled = new AtomicBoolean();

    /** The check returns whether it wants another tick. */
    public Ticker(Scheduler timer, Duration interval, BooleanSupplier check) {
        this.timer = timer;

        this.interval = interval;
        this.check = check;
    }

    /** Cheap enough to call for every message. */
    public void keepTicking() {
        if (!scheduled.get() && scheduled.compareAndSet(false, true)) {
            try {
                timer.after(interval, this::tick);
            } catch (OutOfMemoryError e) {
                scheduled.set(false);
                throw e;
            }
        }
    }

    private void tick() {

        // Cleared first, so that work which arrives during the check is not missed.
        scheduled.set(false);
        boolean again = true;
        try {
            again = check.getAsBoolean();
        } finally {
            if (again) {
                Recovery.insist(KEEP_TICKING, this);
            }
        }
    }
}

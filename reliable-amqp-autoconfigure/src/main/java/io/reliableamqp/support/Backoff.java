package io.reliableamqp.support;

import java.time.Duration;

/** A pause that doubles with each failure in a row, from the first up to the longest. */
public record Backoff(Duration first, Duration longest) {

    /** The pause after this many failures in a row. One failure, or none, gives the first pause. */
    public Duration after(int failures) {
        Duration pause = first;
        for (int i = 1; i < Math.min(failures, Long.SIZE) && pause.compareTo(longest) < 0; i++) {
            pause = pause.multipliedBy(2);
        }
        return pause.compareTo(longest) < 0 ? pause : longest;
    }
}

package io.reliableamqp.benchmarks.faults;

import java.nio.file.Path;
import java.time.Duration;
import java.util.UUID;

/**
 * The terms of one run.
 *
 * @param messages the load goes on until this many are accepted and the fault is over
 * @param outage how long a lasting fault lasts
 * @param waitLimit how long to wait for a recovery, and for the next sign of life
 * @param folder gets the applications' logs
 */
record Plan(Library library, int messages, long seed, Duration outage, WaitLimit waitLimit, Path folder) {

    /** A name for an exchange and a queue that no other run on the same broker has. */
    static String freshName() {
        return "work-" + UUID.randomUUID().toString().substring(0, 8);
    }
}

/** Runs faults against applications in JVMs of their own, and counts by message id what became of every message. */
@NullMarked
package io.reliableamqp.benchmarks.faults;

import org.jspecify.annotations.NullMarked;

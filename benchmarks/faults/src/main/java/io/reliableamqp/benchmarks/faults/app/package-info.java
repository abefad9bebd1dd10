/** The applications under test, and the ledger that they write to. */
@NullMarked
package io.reliableamqp.benchmarks.faults.app;

import org.jspecify.annotations.NullMarked;

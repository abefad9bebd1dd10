/** The demo: it drives the application in {@code service}, kills its broker, and keeps the ledger. */
@NullMarked
package io.reliableamqp.samples.orders;

import org.jspecify.annotations.NullMarked;

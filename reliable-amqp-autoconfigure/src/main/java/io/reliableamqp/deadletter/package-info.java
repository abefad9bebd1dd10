/** The copies that stand in for a failed message, and the headers that they carry. */
@NullMarked
package io.reliableamqp.deadletter;

import org.jspecify.annotations.NullMarked;

/** Internal. The copies that stand in for a failed message, their headers, and peeking, replaying and discarding them. */
@NullMarked
package io.reliableamqp.deadletter;

import org.jspecify.annotations.NullMarked;

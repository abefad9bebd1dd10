/** Scheduled sends: into the delay queues, and out of them when due. */
@NullMarked
package io.reliableamqp.schedule;

import org.jspecify.annotations.NullMarked;

/** Internal. The one path that every message takes to a broker: pipelined, confirmed, and within one deadline. */
@NullMarked
package io.reliableamqp.publish;

import org.jspecify.annotations.NullMarked;

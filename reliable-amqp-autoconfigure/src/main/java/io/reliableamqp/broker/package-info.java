/** Internal. Our side of one broker: its bare connections, their outages, and what is declared on it. */
@NullMarked
package io.reliableamqp.broker;

import org.jspecify.annotations.NullMarked;

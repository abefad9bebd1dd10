/** The bare connections behind a Spring connection factory, and whether they work. */
@NullMarked
package io.reliableamqp.connection;

import org.jspecify.annotations.NullMarked;

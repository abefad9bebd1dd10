/** What is declared on the broker, and when. */
@NullMarked
package io.reliableamqp.topology;

import org.jspecify.annotations.NullMarked;

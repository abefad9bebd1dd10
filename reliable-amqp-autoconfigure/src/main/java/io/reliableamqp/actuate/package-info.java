/** Internal. What the person on call sees: health, meters, traces and the endpoint. */
@NullMarked
package io.reliableamqp.actuate;

import org.jspecify.annotations.NullMarked;

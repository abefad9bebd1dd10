/** Internal. Bodies and headers to and from values. */
@NullMarked
package io.reliableamqp.convert;

import org.jspecify.annotations.NullMarked;

/** Internal. Small tools that every feature uses. */
@NullMarked
package io.reliableamqp.support;

import org.jspecify.annotations.NullMarked;

/** What applications name: the listener annotation, the publisher and their exceptions. */
@NullMarked
package io.reliableamqp;

import org.jspecify.annotations.NullMarked;

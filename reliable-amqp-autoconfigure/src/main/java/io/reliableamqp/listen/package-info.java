/** Internal. {@code ListenerStateMachine} makes every decision of a listener, and {@code Listener} carries them out. */
@NullMarked
package io.reliableamqp.listen;

import org.jspecify.annotations.NullMarked;

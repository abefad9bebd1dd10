/**
 * The path of a delivery: {@code Subscription} receives it, {@code Quarantine} admits it, {@code Dispatcher} gives it a
 * turn, {@code Handler} runs the method, and {@code Settler} settles it.
 */
@NullMarked
package io.reliableamqp.listen;

import org.jspecify.annotations.NullMarked;

/**
 * Speed beside the alternatives. A {@link io.reliableamqp.benchmarks.speed.Row} names a load, its contenders and its
 * targets; each contender plays several rounds, and each round has its own queues and applications.
 */
@org.jspecify.annotations.NullMarked
package io.reliableamqp.benchmarks.speed;

/** Private RabbitMQ nodes and databases on loopback, with one-line faults. Needs Linux or macOS. */
@NullMarked
package io.reliableamqp.test;

import org.jspecify.annotations.NullMarked;

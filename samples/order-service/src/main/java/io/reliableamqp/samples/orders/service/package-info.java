/** An order service, as a user of the starter would write it. */
@NullMarked
package io.reliableamqp.samples.orders.service;

import org.jspecify.annotations.NullMarked;

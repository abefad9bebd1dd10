package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;

/**
 * A send as the application made it.
 *
 * @param mandatory false if nobody need be listening
 * @param holdable whether an open transaction keeps it for its commit
 */
@SuppressWarnings("ArrayRecordComponent")
record Draft(
        String exchange,
        String routingKey,
        BasicProperties properties,
        byte[] body,
        boolean mandatory,
        boolean holdable) {}

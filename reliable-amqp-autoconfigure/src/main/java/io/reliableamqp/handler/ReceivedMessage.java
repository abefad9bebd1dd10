package io.reliableamqp.handler;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.deadletter.History;

/** A message as the broker delivered it. Nothing may change the body, which a copy needs as it came. */
@SuppressWarnings("ArrayRecordComponent")
public record ReceivedMessage(
        long tag, boolean redelivered, BasicProperties properties, byte[] body, History history) {}

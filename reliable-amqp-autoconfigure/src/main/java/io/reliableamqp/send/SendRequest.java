package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;

/** A send as the application made it. */
@SuppressWarnings("ArrayRecordComponent")
record SendRequest(String exchange, String routingKey, BasicProperties properties, byte[] body, Kind kind) {
    enum Kind {
        /** A queue must take it, and an open transaction holds it for the commit. */
        USUAL,
        /** No transaction holds it. */
        IMMEDIATE,
        /** A reply to a reply-to address. Its requester may have gone away, so no queue need take it. */
        REQUESTED_REPLY,
        /** Such a reply that no transaction holds. */
        IMMEDIATE_REPLY
    }

    SendRequest with(BasicProperties others) {
        return new SendRequest(exchange, routingKey, others, body, kind);
    }

    /** For when the caller may use its array again. */
    SendRequest withCopyOfBody() {
        return new SendRequest(exchange, routingKey, properties, body.clone(), kind);
    }

    SendRequest as(Kind other) {
        return new SendRequest(exchange, routingKey, properties, body, other);
    }

    boolean isHoldable() {
        return kind == Kind.USUAL || kind == Kind.REQUESTED_REPLY;
    }
}

package io.reliableamqp.publish;

import io.reliableamqp.support.Text;

/** Where a message is sent. A client cannot know which queues stand behind it. */
record Destination(String exchange, String routingKey) {

    String describe() {
        return Text.oneLine("exchange '" + exchange + "' with routing key '" + routingKey + "'");
    }
}

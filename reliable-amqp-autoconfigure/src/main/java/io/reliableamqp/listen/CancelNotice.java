package io.reliableamqp.listen;

import com.rabbitmq.client.Channel;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.handler.ListenerSettings;
import java.io.IOException;
import java.util.Map;

/**
 * Makes the broker tell a consumer that its queue was deleted. RabbitMQ 3 first tries to consume again, in silence. If
 * the queue is back by then, it counts a consumer that takes messages and never passes them on.
 */
enum CancelNotice {

    /** Forbids that second try on a classic queue. RabbitMQ 4 makes none, and ignores the argument. */
    BY_ARGUMENT,

    /**
     * For a quorum queue on RabbitMQ 3, which refuses the argument. It also refuses a new consumer on a channel with a
     * global prefetch, so the second try fails.
     */
    BY_GLOBAL_PREFETCH;

    private static final String ARGUMENT = "x-cancel-on-ha-failover";

    static CancelNotice of(Channel channel, boolean knownToBeQuorum) {
        return knownToBeQuorum && isRabbitMq3(channel) ? BY_GLOBAL_PREFETCH : BY_ARGUMENT;
    }

    static boolean isRabbitMq3(Channel channel) {
        return String.valueOf(channel.getConnection().getServerProperties().get("version"))
                .startsWith("3.");
    }

    /** AMQP cannot ask for a queue's type, so this may be the first sign of it. */
    static boolean revealsQuorumQueue(Exception failure) {
        Refusal refusal = Refusal.in(failure);
        return refusal != null && refusal.text().contains("invalid arg '" + ARGUMENT + "'");
    }

    Map<String, Object> consumerArguments() {
        return this == BY_ARGUMENT ? Map.of(ARGUMENT, true) : Map.of();
    }

    /** Call after each consume. Setting a consumer's prefetch undoes it, which lets the next consume succeed. */
    void arm(Channel channel) throws IOException {
        if (this == BY_GLOBAL_PREFETCH) {
            channel.basicQos(ListenerSettings.MAX_PREFETCH, true);
        }
    }
}

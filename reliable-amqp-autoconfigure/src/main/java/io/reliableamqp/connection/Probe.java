package io.reliableamqp.connection;

import com.rabbitmq.client.Address;
import io.reliableamqp.support.Mocks;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.support.RabbitExceptionTranslator;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.DirectFieldAccessor;

/**
 * Finds out whether a Spring factory could connect, without asking it: it logs every attempt, and an outage has
 * thousands. The probe logs in through the factory's own client, so with the same TLS, sockets and credentials.
 */
final class Probe {

    private static final int CLOSE_MILLIS = 1000;

    private Probe() {}

    /** Throws what the factory would. One whose addresses are not a fixed list passes untried. */
    static void logIn(ConnectionFactory factory) {
        if (factory instanceof AbstractConnectionFactory spring
                && !Mocks.isMock(factory)
                && !AopUtils.isAopProxy(factory)) {
            List<Address> addresses = addressesOf(spring);
            try {
                if (addresses != null) {
                    spring.getRabbitConnectionFactory()
                            .newConnection(addresses, "reliable-amqp probe")
                            .abort(CLOSE_MILLIS);
                }
            } catch (IOException | TimeoutException e) {
                throw RabbitExceptionTranslator.convertRabbitAccessException(e);
            }
        }
    }

    /** Spring has no public getter for them. */
    private static @Nullable List<Address> addressesOf(AbstractConnectionFactory factory) {
        DirectFieldAccessor fields = new DirectFieldAccessor(factory);
        // If another version of Spring renames them, that must cost log lines only, never the recovery.
        if (!fields.isReadableProperty("addresses")
                || !fields.isReadableProperty("addressResolver")
                || fields.getPropertyValue("addressResolver") != null) {
            return null;
        }
        return fields.getPropertyValue("addresses") instanceof List<?> addresses
                ? addresses.stream().map(Address.class::cast).toList()
                : List.of(new Address(factory.getHost(), factory.getPort()));
    }
}

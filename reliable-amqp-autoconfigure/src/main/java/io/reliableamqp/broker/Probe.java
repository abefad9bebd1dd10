package io.reliableamqp.broker;

import com.rabbitmq.client.Address;
import io.reliableamqp.support.Mocks;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeoutException;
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
        List<Address> addresses = addressesOf(factory);
        try {
            if (!addresses.isEmpty() && factory instanceof AbstractConnectionFactory spring) {
                spring.getRabbitConnectionFactory()
                        .newConnection(addresses, "reliable-amqp probe")
                        .abort(CLOSE_MILLIS);
            }
        } catch (IOException | TimeoutException e) {
            throw RabbitExceptionTranslator.convertRabbitAccessException(e);
        }
    }

    /** Empty if they are not known. Spring has no public getter for them. */
    static List<Address> addressesOf(ConnectionFactory factory) {
        if (!(factory instanceof AbstractConnectionFactory) || Mocks.isMock(factory) || AopUtils.isAopProxy(factory)) {
            return List.of();
        }
        DirectFieldAccessor fields = new DirectFieldAccessor(factory);
        // If another version of Spring renames them, that must cost log lines only, never the recovery.
        if (!fields.isReadableProperty("addresses")
                || !fields.isReadableProperty("addressResolver")
                || fields.getPropertyValue("addressResolver") != null) {
            return List.of();
        }
        return fields.getPropertyValue("addresses") instanceof List<?> addresses
                ? addresses.stream().map(Address.class::cast).toList()
                : List.of(new Address(factory.getHost(), factory.getPort()));
    }
}

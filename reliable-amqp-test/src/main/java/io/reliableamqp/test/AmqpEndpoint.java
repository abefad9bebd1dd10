package io.reliableamqp.test;

import com.rabbitmq.client.ConnectionFactory;

/** Somewhere on loopback that an AMQP client can connect to: a node, or a proxy in front of one. */
public sealed interface AmqpEndpoint permits RabbitNode, TcpProxy {

    /** The port on 127.0.0.1. It never changes. */
    int port();

    /** A new factory of the bare client, with automatic recovery off. */
    default ConnectionFactory connectionFactory() {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost(Support.LOOPBACK);
        factory.setPort(port());
        factory.setAutomaticRecoveryEnabled(false);
        return factory;
    }

    /** The {@code spring.rabbitmq.*} settings that lead here, each as {@code key=value}. */
    default String[] properties() {
        return new String[] {
            "spring.rabbitmq.host=" + Support.LOOPBACK,
            "spring.rabbitmq.port=" + port(),
            "spring.rabbitmq.username=" + ConnectionFactory.DEFAULT_USER,
            "spring.rabbitmq.password=" + ConnectionFactory.DEFAULT_PASS
        };
    }
}

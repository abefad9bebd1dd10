package io.reliableamqp.test;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Put this beside {@code @SpringBootTest}, and inject {@link Traffic}.
 *
 * <p>The application gets a virtual host of its own on a private RabbitMQ node, whatever its own settings say, unless the
 * test brings a connection: a service connection, or {@code spring.rabbitmq.*} in its own properties. No retry waits
 * longer than 50 ms. After each test, its outbox rows are discarded and the listeners' queues are emptied. Rows that
 * were there before the context started are left alone, and so are the queues of a listener if any of them was in use.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
public @interface ReliableAmqpTest {}

package io.reliableamqp.test;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;

/**
 * Put this beside {@code @SpringBootTest}, and inject {@link Traffic}.
 *
 * <p>The application gets a virtual host of its own on a private RabbitMQ node, whatever its own settings say, unless the
 * test brings a connection: a service connection, or {@code spring.rabbitmq.*} in its own properties. No retry waits
 * longer than 50 ms. After each test, its outbox rows are discarded and the application's queues are emptied. Rows that
 * were there before the context started are left alone, and so are all queues if one was in use.
 *
 * <p>Beside a slice such as {@code @JdbcTest} it starts no broker, and adds a {@code ReliablePublisher} and a
 * {@code RabbitTemplate} that only record their sends.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
@ImportAutoConfiguration
public @interface ReliableAmqpTest {

    /**
     * Whether every send must reach a queue, as in production. By default a send succeeds without one if the application
     * binds nothing to its exchange, since the queues of other services are not there in a test.
     */
    boolean strictRouting() default false;
}

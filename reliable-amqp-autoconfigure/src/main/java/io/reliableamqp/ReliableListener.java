package io.reliableamqp;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Repeatable;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.springframework.aot.hint.annotation.Reflective;
import org.springframework.messaging.handler.annotation.MessageMappingReflectiveProcessor;

/**
 * Handles the messages of a queue at least once. Returning acknowledges the message. Throwing retries it after each of
 * the {@link #retryDelays()}, and then parks it in {@code <queue>.dlq}.
 *
 * <p>On a class, it divides the messages among the class's {@link ReliableHandler} methods.
 *
 * <p>Names take {@code ${...}} and {@code #{...}}. {@code reliable-amqp.listeners.<id>.*} overrides any attribute, and
 * {@code reliable-amqp.listener.*} fills in those left out.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.TYPE, ElementType.ANNOTATION_TYPE})
@Repeatable(ReliableListener.Repeated.class)
@Reflective(MessageMappingReflectiveProcessor.class)
public @interface ReliableListener {

    /** The queue. It is declared durable if it is missing, and used as it is otherwise. A list gives a listener each. */
    String queue();

    /** The listener's name in settings, metrics and the listener registry. Default: the queue, dots as dashes. */
    String id() default "";

    /** A durable exchange to bind the queue to. */
    String exchange() default "";

    /** The type that a missing exchange is declared with. Default: {@code topic}. */
    String exchangeType() default "";

    /** The binding keys. Default: {@code #}, which only topic and fanout exchanges may rely on. */
    String[] routingKeys() default {};

    /** How many messages are handled at once. Default: 1. */
    int concurrency() default 0;

    /** How many unacknowledged messages are held. Default: sized from the handler's speed and the messages' size. */
    int prefetch() default 0;

    /** The wait before each retry. Default: {@code 1s}, {@code 30s}, {@code 5m}. */
    String[] retryDelays() default {};

    /** Attempts before parking; more than the delays allow repeats the last delay. Default: delays + 1. */
    int maxAttempts() default 0;

    /** Exception types that park at once, anywhere in the cause chain. */
    Class<? extends Throwable>[] noRetryFor() default {};

    /**
     * Exception types, anywhere in the cause chain, that mean that a dependency is down. While nothing succeeds they spend
     * no attempt: the listener waits, and tries one message now and then.
     */
    Class<? extends Throwable>[] pauseOn() default {};

    /** The most handler starts on this instance, such as {@code 10/s}, {@code 600/m} or {@code 50/h}. Default: no limit. */
    String rateLimit() default "";

    /** Commits the method's sends on a transactional channel, and only then acknowledges, if it returns normally. */
    boolean transactional() default false;

    /** SpEL over {@code payload} and {@code headers}. Equal keys are handled one at a time, in order. */
    String orderBy() default "";

    /** Makes the method take a {@code List} of up to this many messages. */
    int batchSize() default 0;

    /** Runs the method in a database transaction that commits once per key. */
    boolean idempotent() default false;

    /** SpEL over {@code payload} and {@code headers} for the idempotency key. Default: the message id. */
    String idempotentBy() default "";

    /** The name under which the inbox remembers this listener's keys. Default: the id. Give the old id when renaming. */
    String inboxName() default "";

    /** Parks a message with a reply-to address at its first failure, and gives its caller a {@link RequestFailedException}. */
    boolean returnExceptions() default false;

    /** The name of the connection factory bean. Default: the primary one. */
    String connectionFactory() default "";

    /** The name of the message converter bean. Default: the primary one. */
    String converter() default "";

    /** Holds repeated annotations. */
    @Documented
    @Retention(RetentionPolicy.RUNTIME)
    @Target({ElementType.METHOD, ElementType.TYPE, ElementType.ANNOTATION_TYPE})
    @Reflective(MessageMappingReflectiveProcessor.class)
    @interface Repeated {
        ReliableListener[] value();
    }
}

package io.reliableamqp.send;

import io.reliableamqp.PublishException;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.beans.DirectFieldAccessor;

/**
 * What a Spring listener container needs now that its listener's sends can fail. Spring requeues at once when a listener
 * throws, so a missing exchange would have it run hundreds of times a second; this pauses before each such requeue.
 */
public final class PlainListenerAdvice implements MethodInterceptor {
    private static final Logger log = LoggerFactory.getLogger(PlainListenerAdvice.class);

    /** Spring's 250 prefetched messages, each with this pause, stay within the broker's consumer timeout of 30 minutes. */
    private static final int LONGEST_PAUSE_SECONDS = 5;

    /** As for our own listeners, the message is acknowledged only once the sends of {@code ReliablePublisher} have ended. */
    private static final MethodInterceptor AWAITS_SENDS = call -> {
        try (HandlerSends sends = HandlerSends.begin()) {
            Object result = call.proceed();
            Publisher.await(sends.ended());
            return result;
        }
    };

    private final AbstractMessageListenerContainer container;
    private final HeldSends held;
    private final AtomicInteger failuresInARow = new AtomicInteger();

    private PlainListenerAdvice(AbstractMessageListenerContainer container, HeldSends held) {
        this.held = held;
        this.container = container;
    }

    /** Call before the container is initialized. The application's own advice, such as retries, stays between our two. */
    public static void install(AbstractMessageListenerContainer container, HeldSends held) {
        if (new DirectFieldAccessor(container).getPropertyValue("adviceChain") instanceof Advice[] own
                && !List.of(own).contains(AWAITS_SENDS)) {
            List<Advice> chain = new ArrayList<>(List.of(own));
            chain.add(0, new PlainListenerAdvice(container, held));
            chain.add(AWAITS_SENDS);
            if (PlainListenerReplies.appliesTo(container.getMessageListener())) {
                chain.add(new PlainListenerReplies(container));
            }
            container.setAdviceChain(chain.toArray(Advice[]::new));
        }
    }

    @Override
    public @Nullable Object invoke(MethodInvocation call) throws Throwable {
        try {
            Object result = call.proceed();
            int earlierFailures = failuresInARow.getAndSet(0);
            // A transaction that is still open is the container's, and commits its held sends after this returns.
            held.onFailureAtCommit(failure -> failedAtCommit(failure, earlierFailures));
            return result;
        } catch (RuntimeException e) {
            PublishException failure = causeOf(e, PublishException.class);
            if (failure != null && isRequeued(e)) {
                pause(failure);
            }
            throw e;
        }
    }

    /**
     * Any other exception would restart the consumer, which counts against the delivery limit of every prefetched
     * message.
     */
    @SuppressWarnings("removal") // Spring AMQP 4.0 lacks its successor.
    private RuntimeException failedAtCommit(PublishException failure, int earlierFailures) {
        failuresInARow.set(earlierFailures);
        pause(failure);
        return new org.springframework.amqp.rabbit.support.ListenerExecutionFailedException(
                "A send failed at the commit of the listener's transaction", failure);
    }

    private boolean isRequeued(RuntimeException failure) {
        return causeOf(failure, AmqpRejectAndDontRequeueException.class) == null
                && container.getAcknowledgeMode() == AcknowledgeMode.AUTO
                && Boolean.TRUE.equals(new DirectFieldAccessor(container).getPropertyValue("defaultRequeueRejected"));
    }

    private void pause(PublishException failure) {
        int seconds = Math.min(failuresInARow.incrementAndGet(), LONGEST_PAUSE_SECONDS);
        log.warn(
                "A send of the listener on {} failed, so its message is requeued in {} s. If that message may be dropped,"
                        + " send it with SendOptions.allowUnroutable(); to retry and park the input, use @ReliableListener. {}",
                Text.oneLine(Arrays.toString(container.getQueueNames())),
                seconds,
                Text.oneLine(failure.getMessage()));
        Wait.until(() -> !container.isActive(), Duration.ofSeconds(seconds));
    }

    private static <T extends Throwable> @Nullable T causeOf(Throwable failure, Class<T> type) {
        // The limit ends a chain of causes that is a circle.
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .limit(50)
                .filter(type::isInstance)
                .map(type::cast)
                .findFirst()
                .orElse(null);
    }
}

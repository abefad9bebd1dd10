package io.reliableamqp.listen;

import io.reliableamqp.convert.Conversion;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.send.DefaultReliablePublisher;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.support.Tracing;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.validation.Validator;

/**
 * What the application lends a listener.
 *
 * @param inbox null unless the listener is idempotent
 * @param threads where handlers run
 * @param stopTimeout how long a stop waits for running handlers
 */
public record Tools(
        BrokerClient broker,
        Conversion conversion,
        DefaultReliablePublisher sender,
        HeldSends held,
        @Nullable Inbox inbox,
        Supplier<@Nullable Validator> validator,
        ConfigurableBeanFactory beans,
        Executor threads,
        Duration stopTimeout,
        Tracing tracing,
        List<OutcomeObserver> observers) {

    private static final Logger log = LoggerFactory.getLogger(Tools.class);

    void report(String listenerId, Delivery delivery, Outcome outcome, long nanos) {
        for (OutcomeObserver observer : observers) {
            try {
                observer.observe(listenerId, delivery.properties, delivery.body, outcome, nanos);
            } catch (RuntimeException e) {
                log.warn("An observer of listener '{}' failed", listenerId, e);
            }
        }
    }
}

package io.reliableamqp.listen;

import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Tracing;
import io.reliableamqp.support.WallClock;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;

/**
 * What the application lends a listener.
 *
 * @param timer shared by all listeners, so its tasks must not block
 * @param stopTimeout how long a stop waits for running handlers
 */
public record ListenerContext(
        BrokerClient broker,
        ScheduledExecutorService timer,
        ThreadFactory handlerThreads,
        boolean virtualThreads,
        Duration stopTimeout,
        Tracing tracing,
        WallClock clock,
        ListenerHooks hooks,
        List<OutcomeObserver> observers) {}

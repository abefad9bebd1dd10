package io.reliableamqp;

import java.util.List;
import org.springframework.amqp.core.Message;

/** One attempt of a listener, as a {@link ListenerInterceptor} sees it. */
public interface ListenerCall {

    String listenerId();

    /** One message, or up to {@code batchSize}. They are copies, so changing them changes nothing for the method. */
    List<Message> messages();

    DeliveryAttempt attempt();

    /**
     * Runs the remaining interceptors and the method, and throws what they throw. For a method that returns a stage or a
     * {@code Mono}, or suspends, it may return before the work ends, and never throws the work's failure.
     *
     * @throws IllegalStateException unless it is called once, on the interceptor's thread, before the interceptor returns
     */
    void proceed() throws Exception;
}

package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP.BasicProperties;

/** Every bean of this type is told what each attempt made of its message. */
public interface OutcomeObserver {

    /**
     * Called on the settling thread, so it must be quick. The ack or the copy may still be on its way.
     *
     * @param nanos how long the attempt took; zero if the method was not called
     */
    void observe(String listenerId, BasicProperties properties, byte[] body, Outcome outcome, long nanos);
}

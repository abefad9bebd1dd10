package io.reliableamqp.send;

import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;

/** Where sends wait for their time. */
public interface Schedule {

    boolean serves(BrokerClient broker);

    /**
     * What to send in place of the message, so that it arrives when it is due.
     *
     * @param leavesNow false if a transaction or the outbox may keep it for a while
     */
    OutboundMessage wrap(BrokerClient broker, OutboundMessage message, long due, boolean leavesNow);
}

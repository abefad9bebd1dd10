package io.reliableamqp.autoconfigure;

import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.handler.MethodHandler;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.SetupException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;

/** The broker gives a queue's messages to its consumers in turn, so listeners that share one must expect the same. */
final class CompetingListeners {

    private record Consumer(ListenerDefinition listener, BrokerClient broker, MessageHandler handler) {

        String queue() {
            return listener.settings().queues().work();
        }

        boolean runsSameCodeAs(Consumer other) {
            ListenerSource own = listener.source();
            ListenerSource others = other.listener.source();
            return own.place().equals(others.place()) && Objects.equals(own.method(), others.method());
        }

        boolean expectsSameAs(Consumer other) {
            boolean sameBindings = listener.exchange().isEmpty()
                    || other.listener.exchange().isEmpty()
                    || (listener.exchange().equals(other.listener.exchange()) && keys().equals(other.keys()));
            if (handler instanceof MethodHandler own && other.handler instanceof MethodHandler others) {
                // By name, because equal types from two methods are not equal.
                return sameBindings
                        && own.payloadType()
                                .toString()
                                .equals(others.payloadType().toString());
            }
            return sameBindings
                    && listener.source()
                            .handlers()
                            .equals(other.listener.source().handlers());
        }

        private Set<String> keys() {
            return listener.routingKeys().isEmpty() ? Set.of("#") : Set.copyOf(listener.routingKeys());
        }
    }

    private final List<Consumer> all = new ArrayList<>();

    /** Throws if the listener would get messages that are meant for an earlier one. */
    void refuseIfCompeting(ListenerDefinition listener, BrokerClient broker, MessageHandler handler) {
        Consumer added = new Consumer(listener, broker, handler);
        for (Consumer earlier : all) {
            if (earlier.broker.equals(broker)
                    && earlier.queue().equals(added.queue())
                    && !earlier.runsSameCodeAs(added)
                    && !earlier.expectsSameAs(added)) {
                throw new SetupException(
                        earlier.listener.source().place() + " and "
                                + listener.source().place() + " read queue '" + added.queue()
                                + "' with different keys or payload types. Each would get messages meant for the other.",
                        "Put @ReliableListener on the class and @ReliableHandler on each method, or give each its own queue.");
            }
        }
    }

    void add(ListenerDefinition listener, BrokerClient broker, MessageHandler handler) {
        all.add(new Consumer(listener, broker, handler));
    }

    void remove(ListenerDefinition listener) {
        all.removeIf(each -> each.listener.equals(listener));
    }
}

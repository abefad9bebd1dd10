package io.reliableamqp.autoconfigure;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerChanges;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.send.FactoryTargets;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Mocks;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.Declarable;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.RabbitUtils;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/**
 * For the test kit: the queues that the application has declared, and which of them may be emptied. Unless the broker is
 * private, that is decided for each queue when it is first seen, by whether it is in use.
 */
final class ApplicationQueues implements ListenerChanges {

    private interface Channels {
        Channel open() throws IOException;
    }

    /** One listener's queues, its own first. Messages move between them, so they are judged together. */
    private record Family(BrokerClient broker, List<String> names) {
        static Family of(Listener listener) {
            Queues queues = listener.settings().queues();
            Stream<String> companions = queues.companions(listener.settings().queuedDelays()).stream()
                    .map(Queue::getName);
            return new Family(
                    listener.broker(),
                    Stream.concat(Stream.of(queues.work()), companions).toList());
        }

        Channel open() throws IOException {
            return broker.consuming().openChannel();
        }
    }

    private final ConfigurableListableBeanFactory beans;

    /** A closed registration stays, since its queues do. */
    private final Map<String, Listener> listeners = new ConcurrentHashMap<>();

    private final Map<Family, Boolean> unusedFamilies = new ConcurrentHashMap<>();
    private final Map<String, Boolean> unusedOthers = new ConcurrentHashMap<>();
    private volatile boolean onPrivateBroker;

    /** Spring's own, because an exclusive queue belongs to its connection. Null until {@link #watch}. */
    private volatile @Nullable Channels channels;

    ApplicationQueues(ConfigurableListableBeanFactory beans) {
        this.beans = beans;
    }

    void watch(boolean onPrivateBroker) {
        this.onPrivateBroker = onPrivateBroker;
        beans.getBean(Listeners.class).watch(this);
        // Only then does an admin remember what a test declares through it.
        singletons(RabbitAdmin.class).forEach(admin -> admin.setRedeclareManualDeclarations(true));
        ConnectionFactory bean = beans.getBeanProvider(ConnectionFactory.class).getIfUnique();
        ConnectionFactory factory = bean == null || Mocks.isMock(bean) ? null : new FactoryTargets().byDefault(bean);
        if (factory != null) {
            channels = () -> factory.createConnection().createChannel(false);
        }
        examineNew();
    }

    @Override
    public void added(Listener listener) {
        listeners.put(listener.settings().id(), listener);
        String deadLetters = listener.settings().queues().deadLetters();
        unusedFamilies.computeIfAbsent(
                Family.of(listener),
                family -> family.names.stream()
                        .allMatch(queue -> isUnused(family::open, queue, queue.equals(deadLetters))));
    }

    @Override
    public void removed(Listener listener) {}

    List<String> listenerIds() {
        return listeners.keySet().stream().sorted().toList();
    }

    @Nullable
    Listener listener(String id) {
        return listeners.get(id);
    }

    boolean mayPurge(Listener listener) {
        return unusedFamilies.getOrDefault(Family.of(listener), false);
    }

    /** Looks at the queues with no listener that are new, before a send can reach them. */
    void examineNew() {
        Channels current = channels;
        if (current == null) {
            return;
        }
        Stream<Declarable> byHand = singletons(RabbitAdmin.class)
                .flatMap(admin -> new ArrayList<>(admin.getManualDeclarableSet()).stream());
        for (String queue : Stream.concat(declaredQueues(), namesOf(byHand)).toList()) {
            if (!queue.isEmpty()
                    && !unusedOthers.containsKey(queue)
                    && unusedFamilies.keySet().stream().noneMatch(family -> family.names.contains(queue))) {
                unusedOthers.putIfAbsent(queue, isUnused(current, queue, true));
            }
        }
    }

    /** Whether the queue is missing, or has no message and no consumer. False if that is unknown. */
    private boolean isUnused(Channels from, String queue, boolean fetch) {
        if (onPrivateBroker) {
            return true;
        }
        boolean seemsEmpty = false;
        try {
            Channel channel = from.open();
            try {
                AMQP.Queue.DeclareOk found = channel.queueDeclarePassive(queue);
                seemsEmpty = found.getMessageCount() + found.getConsumerCount() == 0;
                // A quorum queue that is slow to answer reports 0 messages. A fetch makes sure, and closing the
                // channel returns what it fetched.
                return seemsEmpty && (!fetch || channel.basicGet(queue, false) == null);
            } finally {
                RabbitUtils.setPhysicalCloseRequired(channel, true);
                RabbitUtils.closeChannel(channel);
            }
        } catch (IOException | RuntimeException e) {
            // A quorum queue with a single active consumer allows no fetch.
            Refusal refusal = Refusal.in(e);
            return refusal != null && (refusal.isNotFound() || (seemsEmpty && refusal.code() == AMQP.RESOURCE_LOCKED));
        }
    }

    /** @param holdsWaiting whether a listener may have messages that wait for a time */
    void purge(Predicate<Listener> holdsWaiting) throws IOException {
        // A waiting message moves from queue to queue, and could slip past. Without the listener it ends in the first.
        List<Listener> paused = listeners.values().stream()
                .filter(listener -> listener.isStarted() && mayPurge(listener) && holdsWaiting.test(listener))
                .toList();
        paused.forEach(listener -> listener.stop().join());
        try {
            for (Map.Entry<Family, Boolean> each : unusedFamilies.entrySet()) {
                if (each.getValue()) {
                    Family family = each.getKey();
                    purge(family::open, family.names);
                    purge(family::open, family.names.subList(0, 1));
                }
            }
            examineNew();
            Channels current = channels;
            // An old message of any queue in use may have been dead-lettered into one of these.
            if (current != null && !unusedFamilies.containsValue(false) && !unusedOthers.containsValue(false)) {
                purge(current, List.copyOf(unusedOthers.keySet()));
            }
        } finally {
            paused.forEach(listener -> listener.start().join());
        }
    }

    private static void purge(Channels from, List<String> queues) throws IOException {
        for (String queue : queues) {
            Channel channel = from.open();
            try {
                channel.queuePurge(queue);
            } catch (IOException | AmqpException e) {
                // It has been deleted, or is exclusive to another connection, or is not this user's to empty.
                if (Refusal.in(e) == null) {
                    throw e;
                }
            } finally {
                RabbitUtils.closeChannel(channel);
            }
        }
    }

    /** Whether the application binds anything to this exchange or, for the default exchange, declares this queue. */
    boolean receive(String exchange, String routingKey) {
        if (exchange.isEmpty()) {
            return declaredQueues().anyMatch(routingKey::equals);
        }
        return wanted().anyMatch(each -> each instanceof Declaration.OfBinding ours && exchange.equals(ours.exchange()))
                || declarables().anyMatch(each -> each instanceof Binding own && exchange.equals(own.getExchange()));
    }

    /** Whether it is a retry, a dead letter or the like, and so no send of the application's. */
    boolean isListenersCopy(OutboundMessage message) {
        Map<String, Object> headers = Headers.of(message.properties());
        String failedIn = String.valueOf(headers.get(History.QUEUE));
        return message.exchange().isEmpty()
                && (headers.containsKey("reliable-wake")
                        || unusedFamilies.keySet().stream()
                                .anyMatch(family -> family.names.get(0).equals(failedIn)
                                        && family.names.contains(message.routingKey())));
    }

    private Stream<String> declaredQueues() {
        return Stream.concat(
                wanted().flatMap(each ->
                        each instanceof Declaration.OfQueue queue ? Stream.of(queue.name()) : Stream.empty()),
                namesOf(declarables()));
    }

    private static Stream<String> namesOf(Stream<Declarable> all) {
        return all.flatMap(each -> each instanceof Queue queue ? Stream.of(queue.getActualName()) : Stream.empty());
    }

    private Stream<Declaration> wanted() {
        return singletons(SharedResources.class)
                .flatMap(resources -> resources.brokers().all().stream())
                .flatMap(broker -> broker.reconciler().wanted().stream());
    }

    private Stream<Declarable> declarables() {
        return Stream.concat(
                singletons(Declarable.class),
                singletons(Declarables.class).flatMap(many -> many.getDeclarables().stream()));
    }

    /** Creates no bean, since a send may come while beans are being created or destroyed. */
    private <T> Stream<T> singletons(Class<T> type) {
        return Stream.of(beans.getBeanNamesForType(type))
                .map(beans::getSingleton)
                .filter(type::isInstance)
                .map(type::cast);
    }
}

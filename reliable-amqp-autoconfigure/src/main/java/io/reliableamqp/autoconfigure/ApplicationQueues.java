package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.ManagedConnection;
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
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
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
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/**
 * For the test kit: the queues that the application has declared, and whether they may be emptied. Unless the broker is
 * private, none may if one was in use when it was first seen: its old messages could be dead-lettered into any other.
 */
final class ApplicationQueues implements ListenerChanges {

    private static final String STREAM_OFFSET = "x-stream-offset";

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
    private final Set<Declarable> declaredByHand = ConcurrentHashMap.newKeySet();
    private volatile boolean onPrivateBroker;

    /** Spring's own, because an exclusive queue belongs to its connection. Null until {@link #watch}. */
    private volatile @Nullable Channels channels;

    ApplicationQueues(ConfigurableListableBeanFactory beans) {
        this.beans = beans;
    }

    void watch(boolean onPrivateBroker) {
        this.onPrivateBroker = onPrivateBroker;
        beans.getBean(Listeners.class).watch(this);
        singletons(RabbitAdmin.class)
                .filter(admin -> !admin.isRedeclareManualDeclarations())
                .forEach(this::noteDeclarations);
        ConnectionFactory bean = beans.getBeanProvider(ConnectionFactory.class).getIfUnique();
        ConnectionFactory factory = bean == null || Mocks.isMock(bean) ? null : new FactoryTargets().byDefault(bean);
        if (factory != null) {
            // Bare channels, since Spring logs an error for each refusal on its own.
            channels = () ->
                    requireNonNull(factory.createConnection().getDelegate()).createChannel();
        }
        examineNew();
    }

    /** An admin tells only of what it would declare again after a reconnect, so it gets a set that stays empty. */
    private void noteDeclarations(RabbitAdmin admin) {
        DirectFieldAccessor fields = new DirectFieldAccessor(admin);
        fields.setPropertyValue("manualDeclarables", new HashSet<Declarable>() {
            @Override
            public boolean add(Declarable declared) {
                return declared instanceof Queue && declaredByHand.add(declared);
            }
        });
        fields.setPropertyValue("redeclareManualDeclarations", true);
    }

    @Override
    public void added(Listener listener) {
        listeners.put(listener.settings().id(), listener);
        String deadLetters = listener.settings().queues().deadLetters();
        unusedFamilies.computeIfAbsent(
                Family.of(listener),
                family -> onPrivateBroker
                        || family.names.stream()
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

    /** Those that were in use, with a listener's named by its own. */
    List<String> inUse() {
        return Stream.concat(
                        unusedFamilies.entrySet().stream()
                                .filter(each -> !each.getValue())
                                .map(each -> each.getKey().names.get(0)),
                        unusedOthers.entrySet().stream()
                                .filter(each -> !each.getValue())
                                .map(Map.Entry::getKey))
                .sorted()
                .toList();
    }

    /** Looks at the queues with no listener that are new, before a send can reach them. */
    void examineNew() {
        Channels current = channels;
        if (current == null) {
            return;
        }
        Stream<Declarable> byHand = Stream.concat(
                declaredByHand.stream(),
                singletons(RabbitAdmin.class)
                        .flatMap(admin -> new ArrayList<>(admin.getManualDeclarableSet()).stream()));
        for (String queue : Stream.concat(declaredQueues(), namesOf(byHand)).toList()) {
            if (!queue.isEmpty()
                    && !unusedOthers.containsKey(queue)
                    && !countsInstances(queue)
                    && unusedFamilies.keySet().stream().noneMatch(family -> family.names.contains(queue))) {
                unusedOthers.putIfAbsent(
                        queue, onPrivateBroker || isStream(current, queue) || isUnused(current, queue, true));
            }
        }
    }

    /** Such a queue has this application as a consumer, and nothing to purge. */
    private boolean countsInstances(String queue) {
        return listeners.values().stream()
                .anyMatch(listener -> listener.settings().queues().instances().equals(queue));
    }

    /** Whether the queue is missing, or has no message and no consumer. False if that is unknown. */
    private boolean isUnused(Channels from, String queue, boolean fetch) {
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
                ManagedConnection.closeQuietly(channel);
            }
        } catch (IOException | RuntimeException e) {
            // A quorum queue with a single active consumer allows no fetch.
            Refusal refusal = Refusal.in(e);
            return refusal != null && (refusal.isNotFound() || (seemsEmpty && refusal.code() == AMQP.RESOURCE_LOCKED));
        }
    }

    /**
     * Purging a stream, or fetching from one, closes the connection. This consumer gets no message: a stream refuses it
     * for having no prefetch, and any other queue for its argument.
     */
    private static boolean isStream(Channels from, String queue) {
        Channel channel = null;
        try {
            channel = from.open();
            channel.basicConsume(queue, false, Map.of(STREAM_OFFSET, "next"), new DefaultConsumer(channel));
            return true;
        } catch (IOException | RuntimeException e) {
            Refusal refusal = Refusal.in(e);
            return refusal != null
                    && refusal.code() == AMQP.PRECONDITION_FAILED
                    && !refusal.text().contains(STREAM_OFFSET);
        } finally {
            ManagedConnection.closeQuietly(channel);
        }
    }

    /** @param holdsWaiting whether a listener may have messages that wait for a time */
    void purge(Predicate<Listener> holdsWaiting) throws IOException {
        examineNew();
        if (!inUse().isEmpty()) {
            return;
        }
        // A waiting message moves from queue to queue, and could slip past. Without the listener it ends in the first.
        List<Listener> paused = listeners.values().stream()
                .filter(listener -> listener.isStarted() && holdsWaiting.test(listener))
                .toList();
        paused.forEach(listener -> listener.stop().join());
        try {
            for (Family family : unusedFamilies.keySet()) {
                purge(family::open, family.names);
                purge(family::open, family.names.subList(0, 1));
            }
            Channels current = channels;
            if (current != null) {
                purge(
                        current,
                        unusedOthers.keySet().stream()
                                .filter(queue -> !isStream(current, queue))
                                .toList());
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
                ManagedConnection.closeQuietly(channel);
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

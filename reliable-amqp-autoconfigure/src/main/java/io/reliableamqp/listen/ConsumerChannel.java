package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.broker.DeliveryThrottle;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.SerialExecutor;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.function.Predicate;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Talks AMQP on one physical channel, and turns what the broker says into events. */
final class ConsumerChannel {
    private static final Logger log = LoggerFactory.getLogger(ConsumerChannel.class);
    /** Marks an empty message that asks the active instance of an ordered listener to look for suspects. */
    static final String WAKE = "reliable-wake";

    private static final Duration ACKS_PASSED_ON = Duration.ofMillis(100);

    private interface Call {
        void run() throws IOException;
    }

    private final int number;
    private final Channel channel;
    private final CancelNotice notice;
    private final ListenerSettings settings;
    private final ListenerEvents events;
    private final Inbound inbound;
    private final Executor threads;
    /** Calls that wait for the broker's answer. A slow one holds up no other listener. */
    private final Executor calls;

    private volatile boolean consuming;
    private volatile boolean acked;

    ConsumerChannel(
            int number,
            QueueOpener.Opened opened,
            ListenerSettings settings,
            ListenerEvents events,
            Inbound inbound,
            Executor threads) {
        this.number = number;
        this.channel = opened.channel();
        this.notice = opened.notice();
        this.settings = settings;
        this.events = events;
        this.inbound = inbound;
        this.threads = events.guarded(threads);
        this.calls = events.guarded(new SerialExecutor(threads));
    }

    int number() {
        return number;
    }

    /** @param refused says whether a failure shows that other consumer arguments will be accepted */
    void consume(int consumer, int prefetch, Predicate<Exception> refused) {
        calls.execute(() -> {
            try {
                Receiver receiver = new Receiver(consumer);
                // A quorum queue may still deliver to a consumer that it has reported as cancelled.
                channel.setDefaultConsumer(receiver);
                channel.basicQos(prefetch);
                channel.basicConsume(
                        settings.queues().work(),
                        false,
                        tagOf(consumer),
                        false,
                        false,
                        notice.consumerArguments(),
                        receiver);
                notice.arm(channel);
                if (consumer == 1) {
                    channel.addShutdownListener(this::lost);
                }
                events.send((machine, now) -> machine.consuming(number, consumer, now));
            } catch (IOException | ShutdownSignalException e) {
                if (refused.test(e)) {
                    events.post((machine, now) -> machine.refusedArguments(number, now));
                } else {
                    lost(e);
                }
            }
        });
    }

    /** RabbitMQ 3 puts messages back in the order of their consumers' tags. */
    private static String tagOf(int consumer) {
        return DeliveryThrottle.CONSUMER_TAG_PREFIX + (1_000_000_000 + consumer);
    }

    void cancel(int consumer) {
        call(() -> {
            channel.basicCancel(tagOf(consumer));
            events.send((machine, now) -> machine.cancelled(number, consumer, now));
        });
    }

    /** @param refused hears of a refusal before the state machine does */
    void fetchSuspect(Runnable refused) {
        call(() -> {
            // Were a killer to run before its original is acknowledged, each crash would add a copy of it.
            events.awaitWrites();
            GetResponse got;
            try {
                got = channel.basicGet(settings.queues().suspects(), false);
            } catch (IOException e) {
                if (Refusal.in(e) != null) {
                    refused.run();
                }
                throw e;
            }
            if (got == null) {
                inbound.pass(null, (machine, now) -> machine.fetched(number, null, now));
                return;
            }
            List<Delivery> suspects = new ArrayList<>();
            suspects.add(inbound.deliveryOf(Receipt.FETCHED, got.getEnvelope(), got.getProps(), got.getBody()));
            try {
                // An ordered listener starts nothing until it has them all.
                if (settings.ordered() && got.getMessageCount() >= BulkFetch.WORTHWHILE) {
                    new BulkFetch(channel, inbound, events)
                            .addTo(suspects, settings.queues().suspects(), got.getMessageCount());
                }
            } finally {
                pass(suspects);
            }
        });
    }

    private void pass(List<Delivery> suspects) {
        Delivery last = suspects.remove(suspects.size() - 1);
        suspects.forEach(
                suspect -> inbound.pass(suspect, (machine, now) -> machine.fetchedAhead(number, suspect, now)));
        inbound.pass(last, (machine, now) -> machine.fetched(number, last, now));
    }

    void ack(long tag, boolean multiple) {
        acked = true;
        write(() -> channel.basicAck(tag, multiple));
    }

    /** On RabbitMQ 4.3, basic.nack does not raise x-delivery-count, which a delivery limit looks at. */
    void returnToBroker(long tag) {
        write(() -> channel.basicNack(tag, false, true));
    }

    private void write(Call frame) {
        try {
            frame.run();
        } catch (IOException | ShutdownSignalException e) {
            // No channel is used again after a failed write. Its messages will be delivered again.
            lost(e);
        }
    }

    /** The broker forgets the acks that a closing channel has not yet passed on to a quorum queue. */
    void close(int consumerToCancel) {
        threads.execute(() -> {
            try {
                if (channel.isOpen()) {
                    events.awaitWrites();
                }
                if (consumerToCancel > 0) {
                    channel.basicCancel(tagOf(consumerToCancel));
                } else if (acked) {
                    Wait.until(() -> !channel.isOpen(), ACKS_PASSED_ON);
                }
            } catch (IOException | ShutdownSignalException e) {
                log.debug("The channel has handed everything back", e);
            }
            abort();
            events.send((machine, now) -> machine.closed(number, now));
        });
    }

    void abort() {
        ManagedConnection.closeQuietly(channel);
    }

    /** In case an error kept the client from telling its listeners. */
    void checkOpen() {
        ShutdownSignalException reason = channel.getCloseReason();
        if (reason != null && consuming) {
            lost(reason);
        }
    }

    private void call(Call call) {
        calls.execute(() -> write(call));
    }

    private void lost(Exception cause) {
        boolean outage = !channel.getConnection().isOpen();
        events.post((machine, now) -> machine.lost(number, Refusal.describe(cause), outage, now));
    }

    private final class Receiver extends DefaultConsumer {
        private final int consumer;

        Receiver(int consumer) {
            super(channel);
            this.consumer = consumer;
        }

        @Override
        public void handleConsumeOk(String tag) {
            consuming = true;
        }

        @Override
        public void handleDelivery(String tag, Envelope envelope, BasicProperties properties, byte[] body) {
            try {
                Delivery delivery = inbound.deliveryOf(consumer, envelope, properties, body);
                DeliveryThrottle.taken(body);
                if (body.length == 0 && Headers.of(properties).containsKey(WAKE)) {
                    inbound.pass(null, (machine, now) -> machine.suspectsAnnounced(number, delivery.receipt, now));
                } else {
                    inbound.pass(delivery, (machine, now) -> machine.delivered(number, delivery, now));
                }
            } catch (Throwable e) {
                events.fail(e);
            }
        }

        @Override
        public void handleCancel(String tag) {
            events.post((machine, now) -> machine.lost(
                    number,
                    "the broker cancelled it: the queue was deleted or is down, or a handler outlasted the consumer timeout",
                    false,
                    now));
        }
    }
}

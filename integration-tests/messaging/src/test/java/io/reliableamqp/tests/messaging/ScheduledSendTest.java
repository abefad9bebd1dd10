package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static java.time.Duration.ofDays;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.RefusedException;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendOptions;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.SimpleResourceHolder;
import org.springframework.amqp.rabbit.connection.SimpleRoutingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.context.annotation.Bean;
import org.springframework.transaction.support.TransactionTemplate;

class ScheduledSendTest extends OnSharedBroker {
    private static final List<String> DELAYS = List.of("1s", "5s", "30s", "5m", "30m", "4h", "24h");

    final String name = unique("app");
    final String scheduled = name + ".scheduled";
    final String[] scheduling = {"spring.application.name=" + name, "reliable-amqp.scheduling.enabled=true"};

    private static MessagePostProcessor with(Consumer<MessageProperties> change) {
        return message -> {
            change.accept(message.getMessageProperties());
            return message;
        };
    }

    private int waiting(Wire on) {
        return DELAYS.stream()
                .mapToInt(delay -> on.depth(scheduled + ".retry." + delay))
                .sum();
    }

    static class Arrivals {
        final Map<String, Instant> times = new ConcurrentHashMap<>();
        final List<Message> messages = seen();

        @ReliableListener(queue = "${q}", exchange = "${x}", routingKeys = "due.#")
        void on(String body, Message message) {
            messages.add(message);
            times.putIfAbsent(body, Instant.now());
        }
    }

    final Arrivals arrivals = new Arrivals();

    @Test
    void everyKindOfTimeIsKeptAndTheMessageArrivesAsItWasSent() {
        String copied = wire.queue(unique("copied"));
        App app = closing(app(scheduling).start(arrivals));
        wire.bind(copied, exchange, "cc");
        RabbitTemplate rabbit = app.template();
        rabbit.convertAndSend(exchange, "due.a", "years", SendOptions.after(ofDays(1000)));
        rabbit.convertAndSend(exchange, "due.a", "for ever", SendOptions.after(ChronoUnit.FOREVER.getDuration()));
        rabbit.convertAndSend(exchange, "due.a", "end of time", SendOptions.at(Instant.MAX));

        Instant sent = Instant.now();
        rabbit.convertAndSend(exchange, "due.a", "past", SendOptions.at(Instant.MIN));
        rabbit.convertAndSend(exchange, "due.a", "zero", SendOptions.after(Duration.ZERO));
        app.publisher()
                .publish("", queue, "at", SendOptions.at(sent.plusMillis(2200)))
                .join();
        rabbit.convertAndSend(exchange, "due.a", "x-delay", with(each -> each.setDelayLong(1200L)));
        rabbit.convertAndSend(
                exchange,
                "due.whole",
                "whole",
                SendOptions.after(ofMillis(2100)).and(with(each -> {
                    each.setMessageId("m1");
                    each.setExpiration("900000");
                    each.setPriority(7);
                    each.setUserId("guest");
                    each.setReplyTo("replies");
                    each.setHeader("CC", List.of("cc"));
                    each.setHeader("tenant", "ä");
                })));

        Delivery whole = wire.take(copied);
        assertThat(whole.getEnvelope()).extracting("exchange", "routingKey").containsExactly(exchange, "due.whole");
        assertThat(whole.getProperties())
                .extracting("messageId", "expiration", "priority", "userId", "replyTo", "deliveryMode")
                .containsExactly("m1", "900000", 7, "guest", "replies", 2);
        assertThat(whole.getProperties().getHeaders().keySet())
                .filteredOn(header -> !header.endsWith("-count"))
                .containsExactlyInAnyOrder("CC", "tenant");
        eventually(() -> assertThat(arrivals.times).containsOnlyKeys("past", "zero", "at", "x-delay", "whole"));
        Map.of("at", 2200, "x-delay", 1200, "whole", 2100)
                .forEach((body, millis) ->
                        assertThat(arrivals.times.get(body)).isAfterOrEqualTo(sent.plusMillis(millis)));
        assertThat(copy(arrivals.messages)).hasSize(5).allSatisfy(message -> {
            assertThat(message.getMessageProperties().getHeaders().keySet())
                    .noneMatch(header -> header.startsWith("reliable-") || header.contains("death"));
            assertThat(message.getMessageProperties().getReceivedDelayLong()).isNull();
        });
        assertThat(waiting(wire)).isEqualTo(3);

        Message received = arrivals.messages.get(4);
        Instant forwarded = Instant.now();
        arrivals.times.clear();
        rabbit.convertAndSend("", queue, received, SendOptions.after(ofSeconds(1)));
        eventually(() -> assertThat(arrivals.times).hasSize(1));
        assertThat(arrivals.times.values()).allMatch(time -> time.isAfter(forwarded.plusSeconds(1)));
    }

    @ParameterizedTest
    @Tag("slow")
    @ValueSource(strings = {"quorum", "classic"})
    void eachIsAtMostASecondAndAHalfLateWhateverWasSentBeforeIt(String type) {
        App app = closing(app(scheduling)
                .with("reliable-amqp.topology.companion-queue-type=" + type)
                .start(arrivals));
        app.template().convertAndSend(exchange, "due.a", "warm-up", SendOptions.after(ofMillis(1)));
        eventually(() -> assertThat(arrivals.times.remove("warm-up")).isNotNull());
        Map<String, Instant> due = new ConcurrentHashMap<>();

        for (int millis = 12_000; millis > 0; millis -= 310) {
            Instant time = Instant.now().plusMillis(millis);
            int priority = 9 * (millis / 310 % 2);
            due.put("after " + millis, time);
            app.template()
                    .convertAndSend(
                            exchange,
                            "due.a",
                            "after " + millis,
                            SendOptions.at(time).and(with(each -> each.setPriority(priority))));
        }

        // It joins a delay queue in which others have nearly done their time.
        Conditions.work(4000);
        due.put("urgent", Instant.now().plusSeconds(5));
        app.template()
                .convertAndSend(
                        exchange,
                        "due.a",
                        "urgent",
                        SendOptions.after(ofSeconds(5)).and(with(each -> each.setPriority(9))));

        eventually(() -> assertThat(arrivals.times).hasSameSizeAs(due));
        assertThat(arrivals.times)
                .allSatisfy((body, time) -> assertThat(Duration.between(due.get(body), time))
                        .as(body)
                        .isBetween(Duration.ZERO, ofMillis(1500)));
        assertThat(arrivals.messages).hasSize(due.size() + 1);
    }

    @Test
    void whatIsUnroutableWhenDueIsParkedHoldsUpNothingAndCanBeReplayed() {
        wire.bind(wire.queue(queue), exchange, "bound");
        String gone = unique("gone");
        wire.bind(queue, gone, "#");
        // It only sends.
        App app = closing(app(scheduling)
                .with("reliable-amqp.listener.auto-startup=false")
                .start());
        SendOptions soon = SendOptions.after(ofSeconds(1));
        DeadLetters deadLetters = app.bean(DeadLetters.class);

        app.template().convertAndSend(gone, "key", "no exchange", soon);
        wire.call(channel -> channel.exchangeDelete(gone));
        app.template().convertAndSend(exchange, "unbound", "tolerated", soon.and(SendOptions.allowUnroutable()));
        Wire.ids(40).forEach(id -> app.template().convertAndSend(exchange, "unbound", id, soon));
        app.template().convertAndSend(exchange, "bound", "fine", soon);
        wire.sendAll(scheduled, List.of("stray"));

        assertThat(Wire.text(wire.take(queue))).isEqualTo("fine");
        eventually(() -> assertThat(wire.depth(scheduled + ".dlq")).isEqualTo(42));
        assertThat(deadLetters.peek(name + "-scheduled", 100).stream()
                        .map((DeadLetter each) -> each.reason() + " " + each.exchange() + " " + each.routingKey()))
                .containsOnly(
                        "not-retryable " + exchange + " unbound",
                        "not-retryable " + gone + " key",
                        "unreadable  " + scheduled);

        wire.bind(queue, exchange, "unbound");
        wire.bind(queue, gone, "#");
        deadLetters.replay(name + "-scheduled");

        assertThat(wire.take(queue, 41).stream().map(Wire::text))
                .containsExactlyInAnyOrderElementsOf(Stream.concat(Stream.of("no exchange"), Wire.ids(40).stream())
                        .toList());
        eventually(() -> assertThat(wire.depth(scheduled + ".dlq")).isOne());
    }

    @Test
    @Tag("slow")
    void aFullQueueAndAMissingExchangeHoldUpNoOtherAndTheQueueGetsItsMessagesOnceItHasRoom() {
        String full = wire.queue(
                unique("full"), "x-queue-type", "classic", "x-max-length", 200, "x-overflow", "reject-publish");
        wire.sendAll(full, Collections.nCopies(200, "occupant"));
        String gone = unique("gone");
        wire.bind(full, gone, "#");
        App app = closing(app(scheduling).start(arrivals));
        // One hop each, so that the prefetch has had no reason to grow.
        SendOptions later = SendOptions.after(ofSeconds(5));
        Wire.ids(200).forEach(id -> app.publisher().publish("", full, id, later).join());
        Wire.ids(200)
                .forEach(id -> app.publisher().publish(gone, "key", id, later).join());
        wire.call(channel -> channel.exchangeDelete(gone));

        app.template().convertAndSend(exchange, "due.a", "other", later);
        Instant sent = Instant.now();

        eventually(() -> assertThat(arrivals.times).containsKey("other"));
        assertThat(arrivals.times.get("other")).isBefore(sent.plusSeconds(20));
        assertThat(wire.take(full, 400).stream().map(Wire::text)).containsAll(Wire.ids(200));
    }

    @Test
    @Tag("slow")
    void onTransactionalChannelsItWaitsForTheCommitAndCountsFromTheSend() {
        App app = closing(
                app(scheduling).with("reliable-amqp.publisher.mode=transaction").start(arrivals));
        RabbitTemplate rabbit = app.template();
        TransactionTemplate transactions =
                new TransactionTemplate(new RabbitTransactionManager(app.bean(ConnectionFactory.class)));
        Instant sent = Instant.now();
        rabbit.convertAndSend(exchange, "due.a", "alone", SendOptions.after(ofSeconds(1)));

        rabbit.setChannelTransacted(true);
        transactions.executeWithoutResult(status -> {
            rabbit.convertAndSend(exchange, "due.a", "rolled back", SendOptions.after(ofMillis(1)));
            status.setRollbackOnly();
        });
        transactions.executeWithoutResult(status -> {
            rabbit.convertAndSend(exchange, "due.a", "committed", SendOptions.after(ofSeconds(1)));
            rabbit.convertAndSend(exchange, "due.a", "later", SendOptions.after(Duration.ofMinutes(5)));
            Conditions.work(1000);
        });

        eventually(() -> assertThat(wire.depth(scheduled + ".retry.30s")).isOne());
        eventually(() -> assertThat(arrivals.times).containsOnlyKeys("alone", "committed"));
        assertThat(arrivals.times.values()).allMatch(time -> time.isAfter(sent.plusSeconds(1)));
    }

    static class Tenants {
        @Bean
        ConnectionFactory routing() {
            SimpleRoutingConnectionFactory routing = new SimpleRoutingConnectionFactory();
            routing.setDefaultTargetConnectionFactory(
                    new CachingConnectionFactory(RabbitNode.shared().connectionFactory()));
            routing.setTargetConnectionFactories(Map.of(
                    "tenant", new CachingConnectionFactory(RabbitNode.shared().connectionFactory())));
            return routing;
        }
    }

    @Test
    @Tag("slow")
    void aRoutingFactorySchedulesOnItsDefaultTargetOnly() {
        App app = closing(app(scheduling).start(Tenants.class, arrivals));
        ConnectionFactory routing = app.bean(ConnectionFactory.class);

        SimpleResourceHolder.bind(routing, "tenant");
        try {
            assertThatThrownBy(() -> app.template()
                            .convertAndSend(exchange, "due.a", "tenant", with(each -> each.setDelayLong(1L))))
                    .isInstanceOf(RefusedException.class)
                    .hasMessageContaining("primary ConnectionFactory");
        } finally {
            SimpleResourceHolder.unbind(routing);
        }
        app.template().convertAndSend(exchange, "due.a", "default", SendOptions.after(ofMillis(500)));

        eventually(() -> assertThat(arrivals.times).containsOnlyKeys("default"));
    }

    @Test
    @Tag("slow")
    void whatCannotBeKeptIsRefusedAtTheSend() {
        wire.queue(queue);
        App app = closing(app(scheduling).start());
        RabbitTemplate rabbit = app.template();
        SendOptions later = SendOptions.after(ofDays(1));

        // The first question to a broker that is busy may go unanswered.
        eventually(() -> assertThatThrownBy(
                        () -> rabbit.convertAndSend(exchange, "key", "text", SendOptions.after(ofMillis(900))))
                .isInstanceOf(RefusedException.class)
                .hasMessageContainingAll(exchange, "no such exchange"));
        assertThatThrownBy(() ->
                        rabbit.convertAndSend("", queue, "text", later.and(with(each -> each.setUserId("other")))))
                .isInstanceOf(RefusedException.class);
        assertThatThrownBy(() ->
                        rabbit.convertAndSend("", queue, "text", later.and(with(each -> each.setExpiration("soon")))))
                .isInstanceOf(RefusedException.class);
        assertThatThrownBy(() -> rabbit.convertSendAndReceive("", queue, "text", later))
                .hasMessageContaining("cannot be scheduled");
        RabbitTemplate unprotected = new RabbitTemplate(app.bean(ConnectionFactory.class));
        assertThatThrownBy(() -> unprotected.convertAndSend("", queue, "text", later))
                .hasMessageContaining("cannot be scheduled");
        AsyncRabbitTemplate async = new AsyncRabbitTemplate(rabbit);
        async.start();
        closing(async::stop);
        assertThatThrownBy(() -> async.convertSendAndReceive("", queue, "text", later))
                .hasMessageContaining("cannot be scheduled");
        assertThat(wire.depth(queue) + wire.depth(scheduled + ".retry.24h")).isZero();

        wire.bind(queue, exchange, "#");
        rabbit.convertAndSend(exchange, "key", "text", later);
        eventually(() -> assertThat(wire.depth(scheduled + ".retry.24h")).isOne());
    }

    @Test
    void aRefusalNamesTheSettingThatIsMissing() {
        wire.queue(queue);
        App off = start();

        assertThatThrownBy(() -> off.template().convertAndSend("", queue, "text", SendOptions.at(Instant.EPOCH)))
                .isInstanceOf(RefusedException.class)
                .hasMessageContaining("reliable-amqp.scheduling.enabled");
        assertThatThrownBy(() -> app("reliable-amqp.scheduling.enabled=true").start())
                .hasStackTraceContaining("reliable-amqp.scheduling.queue");
        assertThatThrownBy(() -> app(scheduling)
                        .with("reliable-amqp.scheduling.queue=" + queue)
                        .start(arrivals))
                .hasStackTraceContaining("scheduling needs for itself");
    }

    @Test
    @Tag("slow")
    void itOutlivesTheApplicationAndAKilledBrokerAndWaitsWhileNoInstanceRuns() throws Exception {
        RabbitNode own = closing(RabbitNode.start());
        Instant due;
        try (App first =
                App.on(own).with(scheduling).with("q=" + queue, "x=" + exchange).start(new Arrivals())) {
            due = Instant.now().plusSeconds(8);
            Wire.ids(200).forEach(id -> first.template().convertAndSend(exchange, "due.a", id, SendOptions.at(due)));
        }
        own.syncQueues();
        own.kill();
        own.restart();
        Wire outside = closing(new Wire(own));
        eventually(() -> assertThat(outside.depth(scheduled)).isEqualTo(200));
        assertThat(outside.depth(queue)).isZero();

        for (int instance = 0; instance < 2; instance++) {
            closing(App.on(own)
                    .with(scheduling)
                    .with("q=" + queue, "x=" + exchange)
                    .start(arrivals));
        }

        eventually(() -> assertThat(arrivals.times.keySet()).containsExactlyInAnyOrderElementsOf(Wire.ids(200)));
        assertThat(arrivals.times.values()).noneMatch(time -> time.isBefore(due));
    }
}

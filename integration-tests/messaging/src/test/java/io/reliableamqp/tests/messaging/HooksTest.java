package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Wire.header;
import static io.reliableamqp.tests.support.Wire.unique;
import static io.reliableamqp.tests.support.Wire.withId;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.MessageParkedEvent;
import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.SendInterceptor;
import io.reliableamqp.SendOptions;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.event.EventListener;
import org.springframework.core.annotation.Order;

class HooksTest extends OnSharedBroker {

    private static final ThreadLocal<String> TENANT = new ThreadLocal<>();

    @AfterEach
    void clearTenant() {
        TENANT.remove();
    }

    /** More than the threads of a listener whose stages need none. */
    private static final int STAGES = 40;

    static class Tenants {
        final List<String> sent = seen();
        final List<String> handled = seen();
        final Set<String> listeners = ConcurrentHashMap.newKeySet();
        volatile boolean repaired;

        @Bean
        @Order(2)
        SendInterceptor audit(RabbitTemplate rabbit, @Value("${q}") String queue) {
            return (exchange, key, message) -> {
                sent.add(new String(message.getBody(), UTF_8) + " of "
                        + message.getMessageProperties().getHeader("tenant"));
                rabbit.convertAndSend("", queue + ".audit", "audit", SendOptions.allowUnroutable());
            };
        }

        @Bean
        @Order(1)
        SendInterceptor stamp() {
            return (exchange, key, message) -> message.getMessageProperties()
                    .setHeader("tenant", TENANT.get().strip());
        }

        @Bean
        @Order(2)
        ListenerInterceptor inner() {
            return call -> {
                listeners.add(call.listenerId() + " for " + TENANT.get());
                call.proceed();
            };
        }

        @Bean
        @Order(1)
        ListenerInterceptor restore() {
            return call -> {
                TENANT.set(call.messages().get(0).getMessageProperties().getHeader("tenant"));
                try {
                    call.proceed();
                } finally {
                    TENANT.remove();
                }
            };
        }

        @Bean
        MessageConverter converter() {
            return new SimpleMessageConverter() {
                @Override
                public Object fromMessage(Message message) {
                    return super.fromMessage(message) + " read for " + TENANT.get();
                }
            };
        }

        /** No stage completes before all have begun. */
        final CyclicBarrier all = new CyclicBarrier(STAGES);

        @ReliableListener(id = "staged", queue = "${q}.staged", concurrency = STAGES)
        CompletableFuture<String> staged(Message message) {
            return CompletableFuture.supplyAsync(
                    () -> {
                        assertThatCode(() -> all.await(60, SECONDS)).doesNotThrowAnyException();
                        TENANT.set("a stranger");
                        return new String(message.getBody(), UTF_8);
                    },
                    task -> new Thread(task).start());
        }

        @ReliableListener(id = "work", queue = "${q}")
        String on(String body, DeliveryAttempt attempt) {
            handled.add(body + ", " + attempt.number() + (attempt.isLast() ? " and last" : ""));
            if (body.startsWith("bad") && !repaired) {
                throw new IllegalStateException();
            }
            return "reply";
        }
    }

    @Test
    void aTenantTravelsThroughEverySenderAReplyAScheduleARetryAndAReplay() {
        String audit = wire.queue(queue + ".audit");
        App app = closing(app("reliable-amqp.scheduling.enabled=true", "reliable-amqp.scheduling.queue=" + queue + ".s")
                .start(Tenants.class));
        Tenants tenants = app.bean(Tenants.class);
        app.template().setBeforePublishPostProcessors(message -> message);
        app.template().setReplyTimeout(30_000);

        assertThatThrownBy(() -> app.template().convertAndSend(queue, "nobody's"))
                .isInstanceOf(NullPointerException.class);
        assertThatThrownBy(() -> app.publisher().publish("", queue, "nobody's"))
                .isInstanceOf(NullPointerException.class);
        assertThatThrownBy(() -> app.template().convertSendAndReceive(queue, "nobody's"))
                .isInstanceOf(NullPointerException.class);
        TENANT.set("a");
        app.template().convertAndSend(queue, "template");
        app.publisher()
                .publish("", queue, "later", SendOptions.after(Duration.ofMillis(200)))
                .join();
        Message reply = app.template()
                .sendAndReceive(queue, new SimpleMessageConverter().toMessage("request", new MessageProperties()));
        TENANT.set("b");
        app.publisher().publish("", queue, "bad").join();
        eventually(() -> assertThat(wire.depth(dlq)).isOne());
        tenants.repaired = true;
        app.bean(DeadLetters.class).replay("work");

        assertThat(reply.getMessageProperties().<String>getHeader("tenant")).isEqualTo("a");
        eventually(() -> assertThat(copy(tenants.handled))
                .containsExactlyInAnyOrder(
                        "template read for a, 1",
                        "later read for a, 1",
                        "request read for a, 1",
                        "bad read for b, 1",
                        "bad read for b, 2 and last",
                        "bad read for b, 1"));
        assertThat(tenants.sent)
                .containsExactlyInAnyOrder("template of a", "later of a", "request of a", "reply of a", "bad of b");
        assertThat(tenants.listeners).containsExactlyInAnyOrder("work for a", "work for b");
        assertThat(wire.take(audit, 5))
                .extracting(each -> header(each, "tenant"))
                .containsOnly("a", "b");
    }

    @Test
    void theReplyOfAStageHasItsRequestsTenant() {
        String replies = wire.queue(unique("replies"));
        start(Tenants.class);

        Wire.ids(STAGES)
                .forEach(id -> wire.send(
                        "", queue + ".staged", withId(id).replyTo(replies).headers(Map.of("tenant", id)), id));

        assertThat(wire.take(replies, STAGES))
                .allSatisfy(reply -> assertThat(header(reply, "tenant")).isEqualTo(Wire.text(reply)));
    }

    @Test
    void aRequestThatAnInterceptorRefusesIsNotTriedAgain() {
        AtomicInteger calls = new AtomicInteger();
        SendInterceptor refusing = (exchange, key, message) -> {
            calls.incrementAndGet();
            throw new IllegalArgumentException();
        };
        App app = closing(app(
                        "spring.rabbitmq.template.retry.enabled=true",
                        "spring.rabbitmq.template.retry.initial-interval=1ms")
                .start(refusing));

        assertThatThrownBy(() -> app.template().sendAndReceive(queue, new Message(new byte[0])))
                .isInstanceOf(IllegalArgumentException.class);
        assertThat(calls).hasValue(1);
    }

    static class Crm {
        final List<String> attempts = seen();
        volatile boolean up;

        @ReliableListener(queue = "${q}", maxAttempts = 1, pauseOn = IOException.class)
        void on(String body, DeliveryAttempt attempt) {
            attempts.add(body + " " + attempt.number() + " " + attempt.isLast() + " " + up);
            if (!up) {
                throw new ArithmeticException();
            }
        }
    }

    @Test
    void whatAnInterceptorFiltersOrCatchesDoesNotEndTheWaitForADependency() {
        Crm crm = new Crm();
        start(crm, (ListenerInterceptor) call -> {
            String id = call.messages().get(0).getMessageProperties().getMessageId();
            try {
                if (!id.equals("filtered")) {
                    call.proceed();
                }
            } catch (ArithmeticException e) {
                if (!id.equals("caught")) {
                    throw new IOException(e);
                }
            }
        });

        send("healthy", "healthy");
        for (String id : List.of("filtered", "caught")) {
            int before = Collections.frequency(copy(crm.attempts), "healthy 1 true false");
            send(id, id);
            eventually(() -> assertThat(
                            Collections.frequency(copy(crm.attempts), "healthy 1 true false") + 10 * wire.depth(dlq))
                    .isGreaterThan(before + 1));
        }
        crm.up = true;

        eventually(() -> assertThat(crm.attempts.contains("healthy 1 true true") || wire.depth(dlq) > 0)
                .isTrue());
        assertThat(wire.depth(dlq)).isZero();
    }

    static class Items {
        final List<String> calls = seen();

        @ReliableListener(queue = "${q}")
        void on(String item) {
            calls.add(item);
            if (calls.size() == 2) {
                throw new ArithmeticException();
            }
        }
    }

    @Test
    void aSendersBatchGoesOnWhereAnInterceptorMadeItWait() {
        Items items = new Items();
        start(items, (ListenerInterceptor) call -> {
            try {
                call.proceed();
            } catch (ArithmeticException e) {
                throw RetryLaterException.after(Duration.ZERO);
            }
        });

        wire.send(
                "",
                queue,
                withId("batch").contentType("text/plain").headers(Map.of("springBatchFormat", "lengthHeader4")),
                "\0\0\0\1a\0\0\0\1b");

        eventually(() -> assertThat(copy(items.calls)).containsExactly("a", "b", "b"));
    }

    /** A message's id says what the interceptor does, and its body what the method does. */
    static class Meddling {
        final List<String> ran = seen();
        final List<String> caught = seen();
        final Set<String> postponed = ConcurrentHashMap.newKeySet();

        @Bean
        @SuppressWarnings("FutureReturnValueIgnored") // The attempt must fail for it.
        ListenerInterceptor meddle(ObjectProvider<ReliablePublisher> publisher) {
            return call -> {
                String id = call.messages().get(0).getMessageProperties().getMessageId();
                switch (id.split(" ", -1)[0]) {
                    case "skips" -> {}
                    case "refuses" -> throw new IOException();
                    case "forwards" -> publisher.getObject().publish("", unique("nowhere"), "lost");
                    case "delegates" ->
                        CompletableFuture.runAsync(() -> assertThatThrownBy(call::proceed))
                                .join();
                    case "repeats" -> {
                        call.proceed();
                        call.proceed();
                    }
                    case "objects" -> {
                        call.proceed();
                        throw new IOException();
                    }
                    case "postpones" -> {
                        if (postponed.add(id)) {
                            throw RetryLaterException.after(Duration.ZERO);
                        }
                        call.proceed();
                    }
                    default -> {
                        try {
                            call.proceed();
                        } catch (RuntimeException e) {
                            caught.add(id);
                        }
                    }
                }
            };
        }

        @ReliableListener(queue = "${q}", maxAttempts = 1)
        Object on(int body, Message message) {
            ran.add(message.getMessageProperties().getMessageId());
            if (body == THROW) {
                throw new ArithmeticException();
            }
            return body == FAIL_STAGE ? CompletableFuture.failedFuture(new ArithmeticException()) : null;
        }
    }

    private static final int THROW = 1;
    private static final int FAIL_STAGE = 2;

    private void send(String id, Object body) {
        wire.send("", queue, withId(id).contentType("text/plain"), body.toString());
    }

    @Test
    void whatAnInterceptorReturnsOrThrowsDecidesTheAttempt() {
        App app = start(Meddling.class);
        Meddling meddling = app.bean(Meddling.class);

        List.of("skips", "refuses", "forwards", "delegates", "repeats", "objects", "postpones")
                .forEach(id -> send(id, 0));
        send("catches", THROW);
        send("catches stage", FAIL_STAGE);
        send("catches unreadable", "text");
        wire.send(
                "",
                queue,
                withId("catches items")
                        .contentType("text/plain")
                        .headers(Map.of("springBatchFormat", "lengthHeader4"))
                        .build(),
                ByteBuffer.allocate(10)
                        .putInt(1)
                        .put((byte) '1')
                        .putInt(1)
                        .put((byte) '0')
                        .array());

        assertThat(wire.take(dlq, 8))
                .extracting(each -> each.getProperties().getMessageId() + ": "
                        + header(each, "reliable-exception").replaceAll(".*\\.", ""))
                .containsExactlyInAnyOrder(
                        "refuses: IOException",
                        "forwards: UnroutableException",
                        "delegates: IllegalStateException",
                        "repeats: IllegalStateException",
                        "objects: IOException",
                        "catches stage: ArithmeticException",
                        "catches unreadable: MessageConversionException",
                        "catches items: ArithmeticException");
        eventually(() -> assertThat(copy(meddling.ran))
                .containsExactlyInAnyOrder(
                        "repeats", "objects", "postpones", "catches", "catches stage", "catches items"));
        assertAllSettled(app);
        assertThat(wire.depth(dlq)).isZero();
        assertThat(meddling.caught).containsExactlyInAnyOrder("catches", "catches unreadable", "catches items");
    }

    @ReliableListener(queue = "${q}", maxAttempts = 1, concurrency = 2)
    static class Unfinished {
        final CompletableFuture<Void> work = new CompletableFuture<>();
        final CountDownLatch begun = new CountDownLatch(2);

        @ReliableHandler(type = "stage")
        CompletableFuture<Void> stage() {
            begun.countDown();
            return work;
        }

        @ReliableHandler(type = "manual")
        void manual(Acknowledgment acknowledgment) {
            acknowledgment.reject("at once");
            begun.countDown();
            work.join();
        }
    }

    @Test
    void anAcknowledgmentDoesNotWaitForTheInterceptorAndItsFailureWaitsForTheStage() throws Exception {
        Unfinished listener = new Unfinished();
        start(listener, (ListenerInterceptor) call -> {
            call.proceed();
            throw new IOException();
        });
        closing((AutoCloseable) () -> listener.work.complete(null));

        wire.send("", queue, withId("stage").type("stage"), "");
        wire.send("", queue, withId("manual").type("manual"), "");

        assertThat(header(wire.take(dlq), "reliable-error")).isEqualTo("at once");
        eventually(() -> assertThat(listener.begun.getCount()).isZero());
        steadily(Duration.ofMillis(300), () -> assertThat(wire.depth(dlq)).isZero());
        listener.work.complete(null);
        assertThat(header(wire.take(dlq), "reliable-exception")).isEqualTo("java.io.IOException");
    }

    static class Counting {
        final List<String> ordered = seen();
        final List<String> batches = seen();

        @ReliableListener(queue = "${q}.ordered", orderBy = "payload", maxAttempts = 3)
        void on(String body, DeliveryAttempt attempt) {
            ordered.add(attempt.number() + " " + attempt.isLast());
            throw ordered.size() == 2 ? RetryLaterException.after(Duration.ZERO) : new IllegalStateException();
        }

        @ReliableListener(queue = "${q}", batchSize = 2, maxAttempts = 2)
        void on(DeliveryAttempt attempt, List<String> bodies) {
            batches.add(bodies + " " + attempt.number() + " " + attempt.isLast());
            throw new IllegalStateException();
        }
    }

    @Test
    void theAttemptIsRightInOrderAndInBatches() {
        Counting counting = new Counting();
        start(counting);

        wire.sendAll(queue + ".ordered", List.of("a"));
        // A batch takes what has arrived, so the first pairs may come one by one.
        eventually(() -> {
            wire.sendAll(queue, List.of("x", "x", "x", "x"));
            wire.take(dlq, 4);
            assertThat(copy(counting.batches))
                    .containsOnly("[x, x] 1 false", "[x] 1 false", "[x, x] 2 false", "[x] 2 true");
        });

        wire.take(queue + ".ordered.dlq");
        assertThat(counting.ordered).containsExactly("1 false", "2 false", "2 false", "3 true");
    }

    static class Support {
        final List<MessageParkedEvent> events = seen();
        final CompletableFuture<Void> release = new CompletableFuture<>();

        @ReliableListener(id = "work", queue = "${q}")
        void on(String body) {
            throw new IllegalStateException("cannot do " + body);
        }

        @EventListener
        void on(MessageParkedEvent event) {
            events.add(event);
            release.join();
            throw new AssertionError("planned");
        }
    }

    @Test
    void eachParkedMessageHasOneEventWhoseListenerMayBlockAndThrow() {
        Support support = new Support();
        App app = start(support);
        closing((AutoCloseable) () -> support.release.complete(null));

        wire.sendAll(queue, Wire.ids(50));
        List<Delivery> parked = wire.take(dlq, 50);
        support.release.complete(null);
        assertAllSettled(app);

        assertThat(support.events)
                .extracting(event -> event.deadLetter().id())
                .containsExactlyInAnyOrderElementsOf(Wire.idsOf(parked));
        assertThat(support.events).allSatisfy(event -> {
            assertThat(event.listenerId()).isEqualTo("work");
            assertThat(event.cause())
                    .hasMessage("cannot do " + event.deadLetter().id());
            assertThat(event.deadLetter().reason()).isEqualTo("exhausted");
            assertThat(event.deadLetter().attempts()).isEqualTo(2);
            assertThat(event.deadLetter().routingKey()).isEqualTo(queue);
            assertThat(event.toString()).doesNotContain("cannot");
        });
    }
}

package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.mockito.Mockito.verify;
import static org.mockito.Mockito.verifyNoInteractions;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliableListeners;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.SendOptions;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.io.Serializable;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.PropertySource;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;
import org.springframework.test.context.TestPropertySource;
import org.springframework.test.context.bean.override.mockito.MockitoBean;
import org.springframework.test.context.bean.override.mockito.MockitoSpyBean;

class TestSupportTest {

    @EnableAutoConfiguration
    static class Application {
        @ReliableListener(queue = "supported", retryDelays = "1h")
        void on(String body) {
            if (body.equals("bad")) {
                throw new IllegalStateException();
            }
        }
    }

    @SpringBootTest(classes = Application.class)
    @ReliableAmqpTest
    @org.springframework.test.annotation.DirtiesContext
    abstract static class Case {
        @Autowired
        RabbitTemplate rabbit;

        @Autowired
        Traffic traffic;

        String virtualHost() {
            return rabbit.getConnectionFactory().getVirtualHost();
        }

        @RepeatedTest(2)
        void eachTestSeesOnlyItsOwnMessagesAndWaitsForNoRetry() {
            Stream.of("good", "bad").forEach(body -> rabbit.convertAndSend("supported", body));

            assertThat(traffic.handled("supported"))
                    .singleElement()
                    .extracting(Message::getBody)
                    .isEqualTo("good".getBytes(UTF_8));
            assertThat(traffic.parked("supported"))
                    .singleElement()
                    .extracting(DeadLetter::attempts)
                    .isEqualTo(2);
        }
    }

    @Nested
    @org.springframework.test.context.ActiveProfiles("elsewhere")
    class WithNoConnection extends Case {
        @Test
        void thePrivateBrokerReplacesTheOneInTheApplicationsSettings() {
            assertThat(virtualHost()).startsWith("test");
        }
    }

    @Nested
    class WithDynamicProperties extends Case {
        @DynamicPropertySource
        static void connect(DynamicPropertyRegistry registry) throws Exception {
            // Streams cannot be emptied, and only the broker knows that these are streams.
            try (Wire wire = new Wire(RabbitNode.shared())) {
                wire.queue("stream.empty", "x-queue-type", "stream");
                wire.sendAll(wire.queue("stream.used", "x-queue-type", "stream"), List.of("old"));
            }
            registry.add("reliable-amqp.topology.queues[0].name", () -> "stream.empty");
            registry.add("reliable-amqp.topology.queues[1].name", () -> "stream.used");
            registry.add("spring.rabbitmq.host", () -> "127.0.0.1");
            registry.add("spring.rabbitmq.port", () -> RabbitNode.shared().port());
        }

        @Test
        void theTestsOwnConnectionIsUsed() {
            assertThat(virtualHost()).isEqualTo("/");
        }

        @RepeatedTest(2)
        void aQueueWithNoListenerThatWasUnusedIsEmptiedBetweenTests(@Autowired AmqpAdmin admin) {
            admin.declareQueue(new Queue("unheard.elsewhere"));
            assertThat(rabbit.receive("unheard.elsewhere")).isNull();

            rabbit.convertAndSend("unheard.elsewhere", "left behind");
        }
    }

    static class Idle {
        @ReliableListener(queue = "replaced")
        void on(String body) {}
    }

    @Nested
    @Import(Idle.class)
    class WithAMockedListener extends Case {
        @MockitoBean
        Idle listener;

        @RepeatedTest(2)
        void itConsumesNothingAndItsQueueIsEmptiedBetweenTests(@Autowired AmqpAdmin admin) {
            rabbit.convertAndSend("replaced", "text");
            traffic.awaitIdle();

            verifyNoInteractions(listener);
            assertThat(admin.getQueueInfo("replaced").getMessageCount()).isOne();
        }

        @Test
        void resumingItChangesNothing(@Autowired Listeners listeners, @Autowired AmqpAdmin admin) {
            listeners.get("replaced").start().join();

            assertThat(admin.getQueueInfo("replaced").getConsumerCount()).isZero();
        }
    }

    @Nested
    @Import(Idle.class)
    class WithASpiedListener extends Case {
        @MockitoSpyBean
        Idle listener;

        @Test
        void itsCallsCanBeVerified() {
            rabbit.convertAndSend("replaced", "text");
            traffic.awaitIdle();

            verify(listener).on("text");
        }
    }

    static class Reminders {
        @Autowired
        RabbitTemplate rabbit;

        final Set<String> asked = ConcurrentHashMap.newKeySet();

        @ReliableListener(queue = "reminders")
        void on(String body) {
            if (body.equals("first")) {
                rabbit.convertAndSend("", "reminders", "follow-up", SendOptions.after(Duration.ofHours(1)));
            } else if (body.startsWith("postponed") && asked.add(body)) {
                throw RetryLaterException.after(Duration.ofDays(2));
            } else if (body.equals("pausing")) {
                throw RetryLaterException.pausingListener(Duration.ofDays(2));
            }
        }
    }

    @Nested
    @Tag("slow")
    @Import(Reminders.class)
    @TestPropertySource(properties = {"spring.application.name=shop", "reliable-amqp.scheduling.enabled=true"})
    class WithScheduling extends Case {
        private List<String> arrived() {
            return traffic.handled("reminders").stream()
                    .map(each -> new String(each.getBody(), UTF_8))
                    .toList();
        }

        @RepeatedTest(2)
        void advancingMakesWhatIsDueArriveInOrderAndLeavesNothingForTheNextTest(RepetitionInfo repetition) {
            String postponed = "postponed " + repetition.getCurrentRepetition();
            rabbit.convertAndSend("reminders", postponed);
            rabbit.convertAndSend("reminders", "postponed as well " + repetition.getCurrentRepetition());
            rabbit.convertAndSend("", "reminders", "next week", SendOptions.after(Duration.ofDays(7)));
            rabbit.convertAndSend(
                    "", "reminders", "second", SendOptions.at(Instant.now().plus(Duration.ofHours(3))));
            rabbit.convertAndSend("", "reminders", "first", SendOptions.after(Duration.ofMinutes(30)));
            assertThat(arrived()).isEmpty();

            traffic.advance(Duration.ofMinutes(29));
            assertThat(arrived()).isEmpty();

            traffic.advance(Duration.ofHours(3));
            assertThat(arrived()).containsExactly("first", "follow-up", "second");

            if (repetition.getCurrentRepetition() == 2) {
                traffic.advance(Duration.ofDays(30));
                assertThat(arrived()).hasSize(6).contains(postponed).endsWith("next week");
            } else {
                rabbit.convertAndSend("reminders", "pausing");
                traffic.awaitIdle();
            }
        }
    }

    record Invoice(String id) implements Serializable {}

    record Refund(String id) {}

    record Count(int count) {}

    @PropertySource("classpath:application-elsewhere.properties")
    static class Neighbours {
        @Bean
        Declarables declarations() {
            return new Declarables(
                    new Queue("unheard.bean"),
                    QueueBuilder.durable("audit").stream().build(),
                    new TopicExchange("published"));
        }

        @Bean
        Queue anonymous() {
            return new AnonymousQueue();
        }

        @ReliableListener(queue = "bound", exchange = "own", routingKeys = "known")
        void on(Invoice invoice) {}
    }

    /** Its tests share a context, and pass only if they take turns. */
    @Nested
    @Execution(ExecutionMode.CONCURRENT)
    @Import(Neighbours.class)
    @TestPropertySource(properties = "reliable-amqp.topology.queues[0].name=unheard.setting")
    class WithOtherServices extends Case {
        @Autowired
        ReliableListeners listeners;

        @Test
        void theApplicationsOwnPropertyFileNamesNoBrokerForTheTest() {
            assertThat(virtualHost()).startsWith("test");
        }

        @RepeatedTest(2)
        void whatGoesToAnotherServiceIsSeenThoughNoQueueTakesIt(@Autowired ReliablePublisher publisher) {
            for (String exchange : List.of("undeclared", "published", "")) {
                rabbit.convertAndSend(exchange, "due", new Invoice("serialized"));
                publisher.publish(exchange, "refund", new Refund("refund")).join();
                publisher.publish(exchange, "due", new Invoice("json")).join();

                assertThat(traffic.sent(exchange, Invoice.class))
                        .containsExactly(new Invoice("serialized"), new Invoice("json"));
                assertThat(traffic.sent(exchange, "refund", Invoice.class)).containsExactly(new Invoice("refund"));
            }
            rabbit.convertAndSend("supported", "bad");
            assertThat(traffic.sent("", "supported", String.class)).containsExactly("bad");
            assertThat(traffic.sent("")).as("no retry or dead letter").hasSize(4);
        }

        @Test
        void aMisspeltKeyOnTheApplicationsOwnExchangeStillFails() {
            assertThatThrownBy(() -> rabbit.convertAndSend("own", "unknown", new Invoice("lost")))
                    .isInstanceOf(UnroutableException.class);
            rabbit.convertAndSend("own", "known", new Invoice("1"));

            assertThat(traffic.sent("own", Invoice.class)).containsExactly(new Invoice("1"));
            assertThat(traffic.handled("bound", Invoice.class)).containsExactly(new Invoice("1"));
        }

        @RepeatedTest(2)
        void aQueueWithNoListenerIsEmptiedBetweenTests(@Autowired AmqpAdmin admin, @Autowired Queue anonymous) {
            admin.declareQueue(new Queue("unheard.by-hand"));
            for (String queue : List.of("unheard.bean", "unheard.setting", "unheard.by-hand", anonymous.getName())) {
                rabbit.convertAndSend(queue, "text");

                eventually(() -> assertThat(admin.getQueueInfo(queue).getMessageCount())
                        .as(queue)
                        .isOne());
                assertThat(rabbit.receive(queue)).isNotNull();
                assertThat(rabbit.receive(queue)).as(queue).isNull();
                rabbit.convertAndSend(queue, "left behind");
            }
        }

        @Test
        void theAdminDoesNotDeclareAgainWhatItWouldForgetInProduction(@Autowired AmqpAdmin admin) {
            admin.declareQueue(new Queue("forgotten"));
            rabbit.execute(channel -> channel.queueDelete("forgotten"));

            admin.initialize();

            assertThat(admin.getQueueInfo("forgotten")).isNull();
        }

        @Test
        void whatAListenerHandledInItsOwnWayCanBeReadAsPlainJson() {
            rabbit.convertAndSend("supported", "{\"count\":1.5}");

            assertThat(traffic.handled("supported", Count.class)).containsExactly(new Count(1));
        }

        @RepeatedTest(2)
        void aClosedRegistrationIsRememberedAndItsQueuesAreEmptied() {
            try (var registration =
                    listeners.register(ListenerSpec.queue("tenant"), String.class, new Application()::on)) {
                Stream.of("good", "bad").forEach(body -> rabbit.convertAndSend("tenant", body));
                traffic.awaitIdle();
            }
            rabbit.convertAndSend("tenant", "left behind");

            assertThat(traffic.handled("tenant", String.class)).containsExactly("good");
            assertThat(traffic.parked("tenant")).hasSize(1);
        }
    }

    record SlowToRead(String id) {
        SlowToRead {
            Conditions.work(300);
        }
    }

    static class Waits {
        @ReliableListener(queue = "slow", orderBy = "payload.id")
        void on(SlowToRead read) {}

        final AtomicReference<RuntimeException> failure = new AtomicReference<>();
        final AtomicInteger calls = new AtomicInteger();

        @ReliableListener(queue = "keyed", orderBy = "payload", retryDelays = "10m")
        @ReliableListener(queue = "guarded", pauseOn = IllegalStateException.class, maxAttempts = 1)
        @ReliableListener(queue = "limited", rateLimit = "2/h")
        void on(String body) {
            calls.incrementAndGet();
            RuntimeException thrown = failure.get();
            if (thrown != null) {
                throw thrown;
            }
        }
    }

    /** Each test leaves a wait behind, which must not reach its repetition. */
    @Nested
    @Tag("slow")
    @SpringBootTest(classes = {Application.class, Waits.class})
    @ReliableAmqpTest
    @org.springframework.test.annotation.DirtiesContext
    @TestPropertySource(
            properties = {"reliable-amqp.listener.max-retry-delay=1h", "reliable-amqp.listener.ack-timeout=11m"})
    class WithWaitsInsideListeners {
        @Autowired
        RabbitTemplate rabbit;

        @Autowired
        Traffic traffic;

        @Autowired
        Waits waits;

        private void failOnce(String queue, RuntimeException failure) {
            waits.failure.set(failure);
            rabbit.convertAndSend(queue, "text");
            traffic.awaitIdle();
            waits.failure.set(null);
        }

        private void assertHandledAfter(Duration wait, String queue, RuntimeException failure) {
            int before = traffic.handled(queue).size();
            failOnce(queue, failure);
            traffic.advance(wait.minusMinutes(2));
            assertThat(traffic.handled(queue)).hasSize(before);

            traffic.advance(Duration.ofMinutes(2));
            assertThat(traffic.handled(queue)).hasSize(before + 1);
        }

        @Test
        void aMessageWhoseKeyIsBeingReadIsWaitedFor() {
            rabbit.convertAndSend("slow", new SlowToRead("1"));
            assertThat(traffic.handled("slow")).hasSize(1);

            rabbit.convertAndSend("slow", "no JSON");
            assertThat(traffic.parked("slow"))
                    .singleElement()
                    .extracting("exception")
                    .asString()
                    .endsWith("MessageConversionException");
        }

        @RepeatedTest(2)
        void advancingEndsAnOrderedRetryAndAPostponement() {
            assertHandledAfter(Duration.ofMinutes(10), "keyed", new IllegalArgumentException());
            assertHandledAfter(Duration.ofDays(1), "keyed", RetryLaterException.after(Duration.ofDays(1)));
            assertHandledAfter(Duration.ofHours(1), "keyed", RetryLaterException.pausingListener(Duration.ofHours(1)));
            failOnce("keyed", new IllegalArgumentException());
        }

        @RepeatedTest(2)
        void advancingMakesAListenerTryItsDependencyAgain() {
            waits.failure.set(new IllegalStateException());
            rabbit.convertAndSend("guarded", "text");
            traffic.awaitIdle();
            waits.calls.set(0);
            traffic.advance(Duration.ofMinutes(3));
            assertThat(waits.calls).as("tries, at most 14 s apart").hasValueGreaterThan(10);

            waits.failure.set(null);
            traffic.advance(Duration.ofSeconds(15));

            assertThat(traffic.handled("guarded")).hasSize(1);
            failOnce("guarded", new IllegalStateException());
        }

        @RepeatedTest(2)
        void advancingOpensARateLimit() {
            Stream.of("1", "2", "3").forEach(body -> rabbit.convertAndSend("limited", body));
            assertThat(traffic.handled("limited", String.class)).containsExactly("1");

            traffic.advance(Duration.ofMinutes(31));
            assertThat(traffic.handled("limited", String.class)).containsExactly("1", "2");
        }
    }

    @Nested
    @Import(Boot.ConnectionDetails.class)
    class WithAServiceConnection extends Case {
        @Test
        void theTestsOwnConnectionIsUsed() {
            assertThat(virtualHost()).isEqualTo("/");
        }
    }
}

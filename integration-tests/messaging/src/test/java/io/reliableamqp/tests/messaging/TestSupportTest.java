package io.reliableamqp.tests.messaging;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.mockito.Mockito.verify;
import static org.mockito.Mockito.verifyNoInteractions;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.SendOptions;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import io.reliableamqp.tests.support.Boot;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Import;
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
        static void connect(DynamicPropertyRegistry registry) {
            registry.add("spring.rabbitmq.host", () -> "127.0.0.1");
            registry.add("spring.rabbitmq.port", () -> RabbitNode.shared().port());
        }

        @Test
        void theTestsOwnConnectionIsUsed() {
            assertThat(virtualHost()).isEqualTo("/");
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

    @Nested
    @Import(Boot.ConnectionDetails.class)
    class WithAServiceConnection extends Case {
        @Test
        void theTestsOwnConnectionIsUsed() {
            assertThat(virtualHost()).isEqualTo("/");
        }
    }
}

package io.reliableamqp.tests.messaging;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.mockito.Mockito.verify;
import static org.mockito.Mockito.verifyNoInteractions;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.amqp.autoconfigure.RabbitConnectionDetails;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Import;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;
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

    static class Details implements RabbitConnectionDetails {
        @Override
        public List<RabbitConnectionDetails.Address> getAddresses() {
            return List.of(new RabbitConnectionDetails.Address(
                    "127.0.0.1", RabbitNode.shared().port()));
        }
    }

    @Nested
    @Import(Details.class)
    class WithAServiceConnection extends Case {
        @Test
        void theTestsOwnConnectionIsUsed() {
            assertThat(virtualHost()).isEqualTo("/");
        }
    }
}

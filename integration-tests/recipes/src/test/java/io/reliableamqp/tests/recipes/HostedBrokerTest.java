package io.reliableamqp.tests.recipes;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AmqpAdmin;

@Tag("slow")
class HostedBrokerTest {

    static class Failing {
        @ReliableListener(queue = "orders")
        void on(Order order) {
            throw new IllegalStateException();
        }
    }

    @Test
    void aListenerRetriesAndParksWithFourQueuesAndThreeConnections() {
        RabbitNode node = RabbitNode.shared();
        node.ctl("add_vhost", "hosted");
        node.ctl("set_permissions", "-p", "hosted", "guest", ".*", ".*", ".*");
        node.ctl("set_vhost_limits", "-p", "hosted", "{\"max-queues\": 4, \"max-connections\": 3}");

        try (App app = App.on(node)
                .with(
                        "spring.config.import=classpath:hosted-broker.yaml",
                        "spring.rabbitmq.virtual-host=hosted",
                        "spring.main.web-application-type=none",
                        "reliable-amqp.listener.max-retry-delay=50ms")
                .start(Failing.class)) {
            assertThat(app.bean(AmqpAdmin.class).getQueueInfo("orders.suspect")).isNotNull();
            app.template().convertAndSend("orders", new Order("42"));

            eventually(() -> assertThat(app.bean(DeadLetters.class).peek("orders", 2))
                    .extracting(DeadLetter::attempts)
                    .containsExactly(6));
        }
    }
}

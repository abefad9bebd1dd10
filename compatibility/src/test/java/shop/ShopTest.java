package shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.micrometer.core.instrument.MeterRegistry;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import java.nio.charset.StandardCharsets;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringBootVersion;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.test.web.server.LocalServerPort;
import org.springframework.context.annotation.Import;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.web.client.RestClient;
import shop.Shop.Order;

@SpringBootTest(
        webEnvironment = SpringBootTest.WebEnvironment.RANDOM_PORT,
        properties = "reliable-amqp.outbox.enabled=true")
@ReliableAmqpTest
@Import(ShopTest.Refunds.class)
class ShopTest {

    static class Refunds {
        @ReliableListener(queue = "refunds", idempotent = true)
        void on(Order order) {
            throw new IllegalStateException("no money");
        }
    }

    @Autowired
    RabbitTemplate rabbit;

    @Autowired
    Traffic traffic;

    @Test
    void itRunsOnTheVersionsAskedFor(@Autowired RabbitListenerEndpointRegistry registry) {
        assertThat(SpringBootVersion.getVersion()).isEqualTo(System.getProperty("expected.boot"));
        assertThat(Runtime.version().feature()).isEqualTo(Integer.getInteger("expected.java"));
        assertThat(registry.getListenerContainerIds()).containsExactlyInAnyOrder("orders", "refunds");
    }

    @Test
    void sendsAreConfirmedAndHandled(@Autowired ReliablePublisher publisher) {
        rabbit.convertAndSend("shop", "order.placed", new Order("1"));
        publisher.publish("shop", "order.placed", new Order("2")).join();

        assertThat(traffic.handled("orders", Order.class)).containsExactly(new Order("1"), new Order("2"));
        assertThatThrownBy(() -> rabbit.convertAndSend("shop", "unbound", "3")).isInstanceOf(UnroutableException.class);
    }

    @Test
    void jsonWithNoContentTypeIsReadOrParked() {
        rabbit.execute(channel -> {
            channel.confirmSelect();
            for (String json : new String[] {"{\"id\":\"1\"}", "{\"ID\":\"2\"}"}) {
                channel.basicPublish("", "orders", null, json.getBytes(StandardCharsets.UTF_8));
            }
            return channel.waitForConfirms();
        });

        assertThat(traffic.handled("orders", Order.class)).containsExactly(new Order("1"));
        assertThat(traffic.parked("orders")).extracting(DeadLetter::error).singleElement().asString().contains("'ID' where 'id'");
    }

    @Test
    void aFailureIsRetriedParkedAndReplayed(@Autowired DeadLetters deadLetters) {
        rabbit.convertAndSend("refunds", new Order("1"));

        assertThat(traffic.parked("refunds")).extracting(DeadLetter::attempts).containsExactly(4);
        assertThat(deadLetters.replay("refunds")).isOne();
    }

    @Test
    void onlyACommittedTransactionSends(@Autowired TransactionTemplate transaction) {
        transaction.executeWithoutResult(status -> {
            rabbit.convertAndSend("shop", "order.placed", new Order("rolled back"));
            status.setRollbackOnly();
        });
        transaction.executeWithoutResult(status -> rabbit.convertAndSend("shop", "order.placed", new Order("kept")));

        assertThat(traffic.handled("orders", Order.class)).containsExactly(new Order("kept"));
    }

    @Test
    void healthMetersAndTheEndpointAnswer(@LocalServerPort int port, @Autowired MeterRegistry meters) {
        RestClient actuator = RestClient.create("http://127.0.0.1:" + port + "/actuator");

        assertThat(actuator.get().uri("/health/reliableAmqp").retrieve().body(String.class))
                .contains("\"status\":\"UP\"");
        assertThat(actuator.get().uri("/reliableamqp").retrieve().body(String.class))
                .contains("\"orders\"", "\"refunds\"");
        assertThat(actuator.get().uri("/reliableamqp/page/").retrieve().body(String.class)).contains("<html");
        assertThat(actuator.get().uri("/reliableamqp/download?listener=orders").retrieve().toBodilessEntity().getStatusCode().value()).isEqualTo(200);
        assertThat(meters.find("reliable.amqp.sends").timers()).isNotEmpty();
    }
}

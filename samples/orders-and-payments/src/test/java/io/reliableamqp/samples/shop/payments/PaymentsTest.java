package io.reliableamqp.samples.shop.payments;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.samples.shop.OrderPlaced;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.jdbc.core.JdbcTemplate;

@SpringBootTest(properties = {"spring.config.name=shop,payments", "reliable-amqp.publisher.allow-unroutable=shop"})
@ReliableAmqpTest
class PaymentsTest {

    @Test
    void anOrderThatArrivesTwiceIsChargedOnce(
            @Autowired RabbitTemplate rabbit, @Autowired Traffic traffic, @Autowired JdbcTemplate database) {
        MessagePostProcessor sameId = message ->
                MessageBuilder.fromMessage(message).setMessageId("m1").build();

        rabbit.convertAndSend("shop", "order.placed", new OrderPlaced("42", 1999), sameId);
        rabbit.convertAndSend("shop", "order.placed", new OrderPlaced("42", 1999), sameId);

        assertThat(traffic.handled("shop-payments")).hasSize(1);
        assertThat(database.queryForList("select cents from payments", Long.class))
                .containsExactly(1999L);
    }
}

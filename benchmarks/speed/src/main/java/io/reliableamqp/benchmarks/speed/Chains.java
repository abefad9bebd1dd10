package io.reliableamqp.benchmarks.speed;

import io.reliableamqp.ReliableListener;
import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.support.SqlArrayValue;
import org.springframework.transaction.support.TransactionTemplate;
import tools.jackson.databind.json.JsonMapper;

/** Listeners that take 100 messages at a time through an inbox, business rows and an outbox, in one transaction. */
final class Chains {

    private Chains() {}

    static void ours(Round round) throws IOException {
        prepare(round);
        Outboxes.withOutbox(round, OurListeners.application(round).beans(Ours.class));
    }

    /** No rival has an inbox for listeners, so each gets one written by hand, in Spring's batch listener. */
    static Plays.Listening around(Function<Round, Application> outbox) {
        return round -> {
            prepare(round);
            outbox.apply(round)
                    .beans(ByHand.class)
                    .set(
                            SpringListeners.SIMPLE + "concurrency=" + round.load.concurrency,
                            SpringListeners.SIMPLE + "consumer-batch-enabled=true",
                            SpringListeners.SIMPLE + "batch-size=100",
                            SpringListeners.SIMPLE + "receive-timeout=100ms",
                            SpringListeners.SIMPLE + "auto-startup=false")
                    .start(round)
                    .getBean(RabbitListenerEndpointRegistry.class)
                    .start();
        };
    }

    private static void prepare(Round round) throws IOException {
        StorageRows.fillInbox(round);
        round.lab.database().sql(Producer.NEW_ORDERS_TABLE);
        round.lab.channel().exchangeDeclare(Round.OUTPUT, "direct", true);
        round.lab.channel().queueBind(Round.OUTPUT, Round.OUTPUT, Round.OUTPUT);
    }

    private static void save(List<Order> orders, Work work, JdbcTemplate jdbc) {
        orders.forEach(work::handle);
        jdbc.batchUpdate(
                Producer.INSERT_ORDER, orders, orders.size(), (row, order) -> row.setString(1, order.customer()));
    }

    record Ours(Work work, JdbcTemplate jdbc, RabbitTemplate template) {
        @ReliableListener(queue = Round.QUEUE, idempotent = true, batchSize = 100)
        void on(List<Order> orders) {
            save(orders, work, jdbc);
            orders.forEach(order -> template.convertAndSend(Round.OUTPUT, Round.OUTPUT, order));
        }
    }

    /** It promises less: one bad message fails its whole batch for ever. */
    record ByHand(Work work, JdbcTemplate jdbc, TransactionTemplate transactions, RivalOutboxes.Sender outbox) {
        @RabbitListener(queues = Round.QUEUE)
        void on(List<Message> messages) {
            transactions.executeWithoutResult(status -> {
                Set<String> fresh = new HashSet<>(jdbc.query(
                        "insert into reliable_inbox select sha256(id::bytea), id, ? from unnest(?) id order by 1"
                                + " on conflict do nothing returning listener_id",
                        (row, number) -> row.getString(1),
                        System.currentTimeMillis(),
                        new SqlArrayValue(
                                "text", messages.stream().map(ByHand::idOf).toArray())));
                List<Order> orders = messages.stream()
                        .filter(message -> fresh.remove(idOf(message)))
                        .map(message -> JsonMapper.shared().readValue(message.getBody(), Order.class))
                        .toList();
                save(orders, work, jdbc);
                orders.forEach(outbox::send);
            });
        }

        private static String idOf(Message message) {
            return String.valueOf(message.getMessageProperties().getMessageId());
        }
    }
}

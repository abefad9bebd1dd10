package io.reliableamqp.benchmarks.speed;

import com.gruelbox.transactionoutbox.Dialect;
import com.gruelbox.transactionoutbox.Instantiator;
import com.gruelbox.transactionoutbox.Persistor;
import com.gruelbox.transactionoutbox.SpringTransactionManager;
import com.gruelbox.transactionoutbox.SpringTransactionOutboxConfiguration;
import com.gruelbox.transactionoutbox.Submitter;
import com.gruelbox.transactionoutbox.TransactionOutbox;
import io.namastack.outbox.Outbox;
import io.namastack.outbox.handler.OutboxRecordMetadata;
import io.namastack.outbox.handler.OutboxTypedHandler;
import java.nio.charset.StandardCharsets;
import java.time.Clock;
import java.util.List;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.ApplicationRunner;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.modulith.events.EventExternalizationConfiguration;
import org.springframework.modulith.events.RoutingTarget;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;
import tools.jackson.databind.json.JsonMapper;

/** Applications with another library's outbox, on empty tables. Each has a {@link Sender} and deletes what is sent. */
final class RivalOutboxes {

    static final String MODULITH = "Spring Modulith";
    static final String GRUELBOX = "gruelbox";
    static final String NAMASTACK = "namastack";

    private static final int THREADS = 16;

    /** The name of an exchange, and of the key that leads from it to a queue. */
    private static final String TO = "${bench.to}";

    /** Sends as part of the current transaction. */
    interface Sender {
        void send(Order order);
    }

    private RivalOutboxes() {}

    /** It does not wait for confirms, so it promises less than the others. */
    static Application modulith(Round round) {
        return prepare(round, Application.plain(round), "event_publication")
                .using(List.of(Application.MODULITH))
                .beans(Modulith.class)
                .set("spring.modulith.events.completion-mode=delete")
                .set("spring.modulith.events.jdbc.schema-initialization.enabled=true")
                .set("spring.task.execution.pool.core-size=" + THREADS);
    }

    static Application gruelbox(Round round) {
        return prepare(round, Producers.confirming(round), "txno_outbox, txno_version")
                .beans(SpringTransactionOutboxConfiguration.class, Gruelbox.class);
    }

    /** Its manual's profile for platform threads, without the check for order, which these messages do not need. */
    static Application namastack(Round round) {
        String prefix = "namastack.outbox.";
        return prepare(round, Producers.confirming(round), "outbox_record, outbox_instance, outbox_partition")
                .using(List.of("io.namastack."))
                .beans(Namastack.class, NamastackHandler.class)
                .set(
                        prefix + "polling.batch-size=1000",
                        prefix + "polling.fixed.interval=25ms",
                        prefix + "processing.executor-core-pool-size=" + THREADS,
                        prefix + "processing.executor-max-pool-size=" + 2 * THREADS,
                        prefix + "processing.delete-completed-records=true",
                        prefix + "processing.stop-on-first-failure=false",
                        prefix + "instance.rebalance-interval=1000",
                        prefix + "multicaster.enabled=false");
    }

    /** The pool has a connection for each of the application's threads and each of the outbox's. */
    private static Application prepare(Round round, Application application, String tables) {
        round.lab.database().sql("drop table if exists " + tables);
        return application
                .withDatabase(round)
                .set("spring.datasource.hikari.maximum-pool-size="
                        + (Math.max(round.load.threads, round.load.concurrency) + THREADS + 2))
                .set("bench.to=" + (round.load.output != null ? round.load.output : Round.QUEUE));
    }

    private static void sendConfirmed(RabbitTemplate template, String to, Object payload) {
        Producer.await(Producers.sendCorrelated(template, new Round.Route(to, to), payload));
    }

    static class Modulith {
        @Bean
        EventExternalizationConfiguration externalization(@Value(TO) String to) {
            return EventExternalizationConfiguration.externalizing()
                    .selectByType(Order.class)
                    .routeAll(event -> RoutingTarget.forTarget(to).andKey(to))
                    .build();
        }

        @Bean
        Sender sender(ApplicationEventPublisher events) {
            return events::publishEvent;
        }
    }

    static class Gruelbox {
        /** An interface, because that has its quickest proxy. */
        interface Call {
            void send(String json);
        }

        /** Its queue has no bound, so that no entry is left for a later {@code flush}. */
        @Bean
        ThreadPoolTaskExecutor submitter() {
            ThreadPoolTaskExecutor executor = new ThreadPoolTaskExecutor();
            executor.setCorePoolSize(THREADS);
            return executor;
        }

        @Bean
        Sender sender(
                SpringTransactionManager transactions,
                ThreadPoolTaskExecutor submitter,
                RabbitTemplate template,
                @Value(TO) String to) {
            Call call = json -> sendConfirmed(template, to, new Message(json.getBytes(StandardCharsets.UTF_8)));
            TransactionOutbox outbox = TransactionOutbox.builder()
                    .transactionManager(transactions)
                    .persistor(Persistor.forDialect(Dialect.POSTGRESQL_9))
                    .instantiator(Instantiator.using(type -> call))
                    .submitter(Submitter.withExecutor(submitter))
                    .serializeMdc(false)
                    .clockProvider(Clock::systemDefaultZone)
                    .build();
            return order -> outbox.schedule(Call.class).send(JsonMapper.shared().writeValueAsString(order));
        }
    }

    static class Namastack {
        @Bean
        Sender sender(Outbox outbox) {
            return outbox::schedule;
        }

        /** It sends nothing until it has claimed its partitions, which must not count against it. */
        @Bean
        ApplicationRunner awaitPartitions(JdbcTemplate jdbc) {
            return arguments -> Lab.awaitAtLeast(
                    "Partitions",
                    () -> jdbc.queryForList("select 1 from outbox_partition").size(),
                    1);
        }
    }

    /** The handler in its RabbitMQ module of this version waits for no confirm. */
    static class NamastackHandler implements OutboxTypedHandler<Order> {
        private final RabbitTemplate template;
        private final String to;

        NamastackHandler(RabbitTemplate template, @Value(TO) String to) {
            this.template = template;
            this.to = to;
        }

        @Override
        public void handle(Order order, OutboxRecordMetadata metadata) {
            sendConfirmed(template, to, order);
        }
    }
}

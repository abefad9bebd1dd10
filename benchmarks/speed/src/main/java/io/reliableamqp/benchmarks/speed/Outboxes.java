package io.reliableamqp.benchmarks.speed;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.Outbox;
import java.util.Map;
import java.util.function.Function;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.context.ApplicationContext;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.function.ThrowingSupplier;

/** Ways to send a message with a database transaction. Each starts on an empty table. */
final class Outboxes {

    private static final int SENT_ROWS = 1000;

    private Outboxes() {}

    static Producer ours(Round round) {
        return Producers.templateOf(withOutbox(round, Application.withStarter(round)));
    }

    static ApplicationContext withOutbox(Round round, Application application) {
        round.lab.database().sql("drop table if exists reliable_outbox;" + schema("outbox"));
        return application
                .withDatabase(round)
                .set("reliable-amqp.outbox.enabled=true")
                .start(round);
    }

    static String schema(String table) {
        var script = new ClassPathResource("io/reliableamqp/jdbc/" + table + "-postgresql.sql");
        return ThrowingSupplier.of(() -> script.getContentAsString(UTF_8)).get();
    }

    static Producer.Factory of(Function<Round, Application> rival) {
        return round -> {
            ApplicationContext application = rival.apply(round).start(round);
            RivalOutboxes.Sender sender = application.getBean(RivalOutboxes.Sender.class);
            return Producer.withDatabase(application, (route, payload) -> {
                sender.send((Order) payload);
                return Producer.DONE;
            });
        };
    }

    /** The transactions alone. */
    static Producer none(Round round) {
        return Producer.withDatabase(Application.plain(round).start(round), (route, payload) -> {
            round.work.handle(payload);
            return Producer.DONE;
        });
    }

    /**
     * Stops the relay, fills the table, and times the relay from its start until the queue has every message.
     *
     * @param keys how many values of {@code reliable-key} the rows have, or 0 for none
     * @param halfBlocked whether every other row belongs to one key whose messages no queue takes
     */
    static Contender.Play draining(int keys, boolean halfBlocked) {
        return round -> {
            ApplicationContext application = withOutbox(round, Application.withStarter(round));
            Outbox outbox = application.getBean(Outbox.class);
            outbox.stop();
            int sent = Math.min(SENT_ROWS, round.messages());
            application.getBean(TransactionTemplate.class).executeWithoutResult(status -> {
                for (int number = 0; number < sent; number++) {
                    boolean blocked = halfBlocked && number % 2 == 0;
                    Message message = new Message((byte[]) round.work.payload(number, 0));
                    if (blocked || keys > 0) {
                        message.getMessageProperties()
                                .setHeader("reliable-key", blocked ? "blocked" : "key-" + number % keys);
                    }
                    application
                            .getBean(RabbitTemplate.class)
                            .send(round.route(0).exchange(), blocked ? "nowhere" : Round.QUEUE, message);
                }
            });
            int copies = round.messages() / sent;
            multiplyRows(application.getBean(JdbcTemplate.class), copies);
            long expected = (long) sent * copies / (halfBlocked ? 2 : 1);

            round.stopwatch.start(0);
            outbox.start();
            Lab.await("Relayed", round::depth, expected);
            Map<Metric, Double> measured = round.stopwatch.stop(expected);
            outbox.stop();
            Lab.await("Rows left", () -> outbox.backlog().rows(), halfBlocked ? expected : 0);
            Lab.await("Relayed", round::depth, expected);
            return measured;
        };
    }

    /** Much quicker than sending them all. */
    private static void multiplyRows(JdbcTemplate jdbc, int copies) {
        String columns = String.join(
                ", ",
                jdbc.queryForList(
                        "select column_name from information_schema.columns where table_name = 'reliable_outbox' and column_name <> 'id'",
                        String.class));
        jdbc.execute("""
                create temporary table sent on commit drop as select * from reliable_outbox;
                insert into reliable_outbox (%1$s) select %1$s from generate_series(2, %2$s) copy,
                  lateral (select * from sent where copy > 0 order by id offset 0) ordered""".formatted(columns, copies));
        jdbc.execute("checkpoint");
    }
}

package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.stream.Stream;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** A database and a queue {@code ${q}} of a test's own, seen from outside, and the applications that run on them. */
final class Site implements AutoCloseable {

    static final String OUTBOX = "reliable-amqp.outbox.enabled=true";

    final RabbitNode node = RabbitNode.shared();
    final Engine.Place place;
    final Wire wire;
    final JdbcTemplate sql;
    final String queue = Wire.unique("q");

    private final Stack stack;
    private final Deque<AutoCloseable> opened = new ConcurrentLinkedDeque<>();

    Site(Stack stack) throws Exception {
        this.stack = stack;
        place = stack.engine.create();
        wire = closing(new Wire(node));
        sql = new JdbcTemplate(
                closing(new SingleConnectionDataSource(place.url(), place.user(), place.password(), true)));
        sql.execute("create table entry (id varchar(64) primary key, text varchar(64))");
        wire.queue(queue, "x-queue-type", "classic");
    }

    <T extends AutoCloseable> T closing(T resource) {
        opened.push(resource);
        return resource;
    }

    String[] settings(String... more) {
        return Stream.of(place.properties(), new String[] {stack.setting(), "q=" + queue}, more)
                .flatMap(Stream::of)
                .toArray(String[]::new);
    }

    App start(List<Object> parts, String... settings) {
        return closing(App.on(node)
                .with(settings(settings))
                .start(Stream.concat(Stream.of(Shop.class), parts.stream()).toArray()));
    }

    Shop shop(String... settings) {
        return start(
                        List.of(),
                        Stream.concat(Stream.of(OUTBOX), Stream.of(settings)).toArray(String[]::new))
                .bean(Shop.class);
    }

    int count(String from) {
        return sql.queryForObject("select count(*) from " + from, Integer.class);
    }

    int entries(String text) {
        return count("entry where text = '" + text + "'");
    }

    int waitingInboxInserts() {
        return count(
                switch (stack.engine) {
                    case H2 ->
                        "information_schema.sessions where executing_statement like 'insert into reliable_inbox%'";
                    case POSTGRESQL ->
                        "pg_stat_activity where wait_event_type = 'Lock' and query like 'insert into reliable_inbox%'";
                    case MARIADB ->
                        "information_schema.processlist where db = database() and info like 'insert ignore%'";
                });
    }

    /** All that has arrived once the outbox is empty. */
    List<Delivery> arrivals() {
        eventually(() -> assertThat(count("reliable_outbox")).isZero());
        return wire.drain(queue);
    }

    static List<String> texts(List<Delivery> deliveries) {
        return deliveries.stream().map(Wire::text).toList();
    }

    /** Bodies are {@code key:number}, numbered in the order sent. */
    static void assertFirstArrivedInOrder(List<String> texts) {
        texts.stream()
                .distinct()
                .map(text -> text.split(":", -1))
                .collect(groupingBy(parts -> parts[0], mapping(parts -> Integer.valueOf(parts[1]), toList())))
                .forEach((key, numbers) -> assertThat(numbers).as(key).isSorted());
    }

    @Override
    public void close() throws Exception {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }
}

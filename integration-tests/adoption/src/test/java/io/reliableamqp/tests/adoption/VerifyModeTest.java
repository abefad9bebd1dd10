package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.autoconfigure.SharedResources;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

class VerifyModeTest extends Fixture {

    /** A user who may configure nothing, send to the default exchange and ours, and read only these. */
    private App.Builder asUserWhoReads(String pattern) {
        String user = unique("user");
        NODE.ctl("eval", """
                ok = rabbit_auth_backend_internal:add_user(<<"%1$s">>, <<"%1$s">>, <<"test">>),
                ok = rabbit_auth_backend_internal:set_permissions(
                    <<"%1$s">>, <<"/">>, <<"^$">>, <<"^(amq.default|%2$s)$">>, <<"%3$s">>, <<"test">>).
                """.formatted(user, exchange, pattern));
        return app(
                "spring.rabbitmq.username=" + user,
                "spring.rabbitmq.password=" + user,
                "reliable-amqp.topology.mode=verify");
    }

    @Test
    void itListsTheTenQueuesOfScheduling() {
        closing(app(
                        "reliable-amqp.topology.mode=verify",
                        "reliable-amqp.scheduling.enabled=true",
                        "spring.application.name=" + queue)
                .start());

        eventually(() -> assertThat(Pattern.compile("queue '" + queue + "\\.scheduled(\\S*)' with")
                        .matcher(String.join("\n", log.with("must create")))
                        .results()
                        .map(found -> found.group(1)))
                .containsOnly(
                        "",
                        ".retry.1s",
                        ".retry.5s",
                        ".retry.30s",
                        ".retry.5m",
                        ".retry.30m",
                        ".retry.4h",
                        ".retry.24h",
                        ".suspect",
                        ".dlq"));
        assertThat(exists(queue + ".scheduled")).isFalse();
    }

    @Test
    void itLogsWhatAnAdministratorMustCreateAndWorksOnceThatExists() {
        OnExchange listener = new OnExchange();
        App app = closing(asUserWhoReads("^" + queue + "(.suspect|.dlq)?$").start(listener));

        eventually(() -> {
            assertThat(log.with(
                            "must",
                            "queue '" + queue + "' with arguments {x-delivery-limit=2147483647, x-queue-type=quorum}"))
                    .isNotEmpty();
            assertThat(log.with(
                            "must", queue + ".retry.100ms", "x-message-ttl=100", "x-dead-letter-routing-key=" + queue))
                    .isNotEmpty();
            assertThat(log.with("must", "'" + dlq + "'")).isNotEmpty();
            assertThat(log.with("must", "topic exchange '" + exchange + "'")).isNotEmpty();
            assertThat(log.with("must", "binding of queue '" + queue + "' to exchange '" + exchange + "' with key '#'"))
                    .isNotEmpty();
        });
        assertThat(exists(queue)).isFalse();

        wire.queue(dlq);
        wire.queue(
                queue + ".retry.100ms",
                "x-message-ttl",
                100,
                "x-dead-letter-exchange",
                "",
                "x-dead-letter-routing-key",
                queue);
        wire.sendAll(wire.queue(queue + ".suspect"), List.of("left by a crash"));
        wire.bind(wire.queue(queue), exchange, "#");
        app.template().convertAndSend(exchange, "key", "bad");

        assertThat(Wire.text(wire.take(dlq))).isEqualTo("bad");
        eventually(() -> assertThat(listener.runs).containsExactlyInAnyOrder("left by a crash", "bad", "bad"));
        eventually(() -> assertThat(app.bean(SharedResources.class)
                        .brokers()
                        .named("")
                        .declarer()
                        .problems())
                .isEmpty());
        assertAllSettled(app);
    }
}

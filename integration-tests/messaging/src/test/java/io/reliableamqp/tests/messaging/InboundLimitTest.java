package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.read.ListAppender;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.slf4j.LoggerFactory;

@Tag("slow")
class InboundLimitTest extends OnSharedBroker {

    static class Sizes {
        final List<Integer> sizes = seen();

        @ReliableListener(queue = "${q}")
        void on(byte[] body) {
            sizes.add(body.length);
        }
    }

    @Test
    void aMessageOverTheClientsLimitIsNamedInTheLogAndTheRunbookGetsPastIt() {
        ListAppender<ILoggingEvent> log = new ListAppender<>();
        log.list = new CopyOnWriteArrayList<>();
        log.start();
        Logger logger = (Logger) LoggerFactory.getLogger("io.reliableamqp");
        logger.addAppender(log);
        closing((AutoCloseable) () -> logger.detachAppender(log));
        Sizes listener = new Sizes();
        String limit = "spring.rabbitmq.max-inbound-message-body-size=";
        try (App limited = app(limit + "200KB").start(listener)) {
            wire.send("", queue, Wire.withId("large").build(), new byte[300_000]);
            wire.sendAll(queue, List.of("small"));

            eventually(() -> assertThat(log.list.toString())
                    .contains("max-inbound-message-body-size is 200KB", "too large (300000)"));
            assertThat(listener.sizes).doesNotContain(300_000);
        }

        App raised = closing(app(limit + "1MB").start(listener));

        eventually(() -> assertThat(copy(listener.sizes)).contains(300_000, 5));
        assertAllSettled(raised);
    }
}

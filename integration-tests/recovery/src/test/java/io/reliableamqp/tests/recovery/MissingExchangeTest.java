package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;

class MissingExchangeTest {

    /** The broker's refusal names the missing exchange and the virtual host in the same way. */
    @Test
    void anExchangeNamedLikeTheVirtualHostIsNotTakenForTheMissingOne() throws Exception {
        RabbitNode node = RabbitNode.shared();
        Recorder listener = new Recorder();
        try (Wire wire = new Wire(node);
                App app = listener.start(App.on(node)
                        .with(
                                "reliable-amqp.listeners.work.transactional=true",
                                "reliable-amqp.publisher.allow-unroutable=*"))) {
            String events = wire.queue(Wire.unique("events"));
            wire.bind(events, "/", "#");
            listener.work = message -> {
                app.template().convertAndSend("gone", "key", "for nobody");
                app.template().convertAndSend("/", "key", "for the subscriber");
            };
            eventually(() -> assertThat(wire.consumers(listener.queue)).isOne());

            wire.sendAll(listener.queue, List.of("go"));

            assertThat(Wire.text(wire.take(events))).isEqualTo("for the subscriber");
        }
    }
}

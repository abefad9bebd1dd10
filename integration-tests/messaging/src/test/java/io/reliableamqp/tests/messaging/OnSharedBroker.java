package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.OnBroker;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** A test with a queue and an exchange name of its own on the shared node. Listeners use {@code ${q}} and {@code ${x}}. */
abstract class OnSharedBroker extends OnBroker {

    final RabbitNode node = RabbitNode.shared();
    final String queue = unique("q");
    final String dlq = queue + ".dlq";
    final String exchange = unique("x");

    App.Builder app(String... settings) {
        return App.on(node)
                .with("q=" + queue, "x=" + exchange, "reliable-amqp.listener.retry-delays=100ms")
                .with(settings);
    }

    App start(Object... parts) {
        return closing(app().start(parts));
    }

    /** Once the application is closed, whatever it did not acknowledge is back in the queue. */
    void assertAllSettled(App app) {
        app.close();
        eventually(() -> assertThat(wire.consumers(queue)).isZero());
        assertThat(wire.depth(queue)).isZero();
        assertThat(wire.depth(queue + ".suspect")).isZero();
    }

    static <T> List<T> seen() {
        return Collections.synchronizedList(new ArrayList<>());
    }

    static <T> List<T> copy(List<T> seen) {
        return new ArrayList<>(seen);
    }
}

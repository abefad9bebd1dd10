package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/** A test with a queue and an exchange name of its own on the shared node. Listeners use {@code ${q}} and {@code ${x}}. */
abstract class OnSharedBroker {

    final RabbitNode node = RabbitNode.shared();
    final String queue = unique("q");
    final String dlq = queue + ".dlq";
    final String exchange = unique("x");
    Wire wire;

    private final List<AutoCloseable> opened = new ArrayList<>();

    @BeforeEach
    void connect() throws Exception {
        wire = closing(new Wire(node));
    }

    @AfterEach
    void closeAll() throws Exception {
        Collections.reverse(opened);
        for (AutoCloseable each : opened) {
            each.close();
        }
    }

    <T extends AutoCloseable> T closing(T resource) {
        opened.add(resource);
        return resource;
    }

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

package io.reliableamqp.tests.support;

import io.reliableamqp.test.RabbitNode;
import java.util.ArrayDeque;
import java.util.Deque;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/** A test that sees a broker from outside. What it opens is closed after it, the latest first. */
@SuppressWarnings("NullAway.Init")
public abstract class OnBroker {
    private final Deque<AutoCloseable> opened = new ArrayDeque<>();
    public Wire wire;

    protected RabbitNode node() {
        return RabbitNode.shared();
    }

    @BeforeEach
    protected void connect() throws Exception {
        wire = closing(new Wire(node()));
    }

    @AfterEach
    protected void closeAll() throws Exception {
        for (AutoCloseable each : opened) {
            each.close();
        }
    }

    public final <T extends AutoCloseable> T closing(T resource) {
        opened.push(resource);
        return resource;
    }
}

package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.handler.Inbox;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.jdbc.JdbcInbox;
import io.reliableamqp.jdbc.Origin;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Gives each idempotent listener its inbox. The table is first needed when the first such listener is made. */
final class Inboxes implements AutoCloseable {

    private final Function<String, JdbcInbox> open;
    private final Function<ListenerDefinition, Origin> originOf;
    private final AtomicReference<@Nullable JdbcInbox> table = new AtomicReference<>();

    /** @param open given the id of the listener that needs the table */
    Inboxes(Function<String, JdbcInbox> open, Function<ListenerDefinition, Origin> originOf) {
        this.open = open;
        this.originOf = originOf;
    }

    Inbox of(ListenerDefinition listener) {
        // Opening looks beans up, which must not happen under a lock.
        if (table.get() == null) {
            JdbcInbox opened = open.apply(listener.settings().id());
            if (!table.compareAndSet(null, opened)) {
                opened.close();
            }
        }
        JdbcInbox inbox = requireNonNull(table.get());
        if (listener.settings().batchSize() > 0 && inbox.servesTenants()) {
            throw ListenerSettings.refusal(
                    listener.settings().id(),
                    "batchSize with idempotent, and reliable-amqp.jdbc.tenant-from-interceptor is set. A batch may hold"
                            + " messages of several tenants, and its one transaction reaches the inbox of only one",
                    "Remove batchSize, and raise concurrency.");
        }
        return inbox.of(originOf.apply(listener));
    }

    @Override
    public void close() {
        JdbcInbox inbox = table.get();
        if (inbox != null) {
            inbox.close();
        }
    }
}

package io.reliableamqp.tests.messaging;

import io.reliableamqp.handler.Inbox;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.Callable;

/** Stands in for the database where only the choice of keys is tested. */
@org.springframework.context.annotation.Primary
final class MemoryInbox implements Inbox {
    private final Set<String> recorded = new HashSet<>();

    @Override
    public synchronized boolean runOnce(String listenerId, Key key, Callable<Boolean> work) throws Exception {
        if (recorded.contains(listenerId + " " + key.text())) {
            return false;
        }
        if (work.call()) {
            recorded.add(listenerId + " " + key.text());
        }
        return true;
    }
}

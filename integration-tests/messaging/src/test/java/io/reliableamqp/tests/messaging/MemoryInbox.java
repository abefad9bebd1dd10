package io.reliableamqp.tests.messaging;

import io.reliableamqp.handler.Inbox;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Stands in for the database where only the choice of keys is tested. */
@org.springframework.context.annotation.Primary
final class MemoryInbox implements Inbox {
    private final Set<String> recorded = new HashSet<>();

    @Override
    public synchronized boolean runOnce(String listenerId, List<Key> keys, Work work) throws Exception {
        Set<String> after = new HashSet<>(recorded);
        BitSet fresh = new BitSet();
        for (int i = 0; i < keys.size(); i++) {
            fresh.set(i, after.add(listenerId + " " + keys.get(i).text()));
        }
        if (fresh.isEmpty()) {
            return false;
        }
        if (work.on(fresh)) {
            recorded.addAll(after);
        }
        return true;
    }
}

package io.reliableamqp.handler;

import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Commits a listener's database work once per key. */
public interface Inbox {

    /**
     * What makes two messages the same.
     *
     * @param former the text under which 0.1.0 recorded this key, if that differs: it kept a header's bytes in hexadecimal
     */
    record Key(String text, @Nullable String former) {}

    interface Work {
        /** Given the positions of the new keys, at least one. Returns whether to commit. */
        boolean on(BitSet fresh) throws Exception;
    }

    /**
     * Runs the work in a transaction that first records the keys. A key is new if it was not recorded before, and is
     * not earlier in the list. The transaction is rolled back if the work throws or returns false.
     *
     * @return false, without running the work, if no key is new
     */
    boolean runOnce(String inboxName, List<Key> keys, Work work) throws Exception;
}

package io.reliableamqp.handler;

import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;

/** Commits a listener's database work once per key. */
public interface Inbox {

    /**
     * What makes two messages the same.
     *
     * @param former the text under which 0.1.0 recorded this key, if that differs: it kept a header's bytes in hexadecimal
     */
    record Key(String text, @Nullable String former) {}

    /**
     * Runs the work in a transaction that first records the key. The transaction is rolled back if the work throws or
     * returns false.
     *
     * @return false, without running the work, if the key was recorded before
     */
    boolean runOnce(String inboxName, Key key, Callable<Boolean> work) throws Exception;
}

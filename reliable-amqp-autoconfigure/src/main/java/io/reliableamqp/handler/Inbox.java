package io.reliableamqp.handler;

import java.util.concurrent.Callable;

/** Commits a listener's database work once per key. */
public interface Inbox {

    /**
     * Runs the work in a transaction that first records the key. The transaction is rolled back if the work throws or
     * returns false.
     *
     * @return false, without running the work, if the key was recorded before
     */
    boolean runOnce(String listenerId, String key, Callable<Boolean> work) throws Exception;
}

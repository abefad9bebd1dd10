package io.reliableamqp.support;

/** For a single piece of work that may take long, or never end. */
public final class DaemonThread {
    private DaemonThread() {}

    /** Runs it on a thread of its own, which does not keep the JVM running. */
    public static void run(String name, Runnable work) {
        Thread thread = new Thread(work, "reliable-amqp-" + name);
        thread.setDaemon(true);
        thread.start();
    }
}

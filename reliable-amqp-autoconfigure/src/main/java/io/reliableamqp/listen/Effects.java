package io.reliableamqp.listen;

import io.reliableamqp.publish.OutboundMessage;

/**
 * What the state machine asks of the world. It calls these under its lock, so none may block or call back. Those about
 * a channel mean the one that was opened last.
 */
interface Effects {
    /** Declares what is missing and opens a channel. Answer with {@code opened} or {@code lost}. */
    void open(int channel);

    /** Answer with {@code consuming}. */
    void consume(int consumer, int prefetch);

    /** Answer with {@code cancelled}. */
    void cancel(int consumer);

    /**
     * Closes the channel after the acks asked for so far. Answer with {@code closed}.
     *
     * @param consumer one that may be cancelled first, or zero
     */
    void close(int consumer);

    void ack(long tag, boolean multiple);

    void returnToBroker(long tag);

    /** Asks for the next message of the suspect queue. Answer with {@code fetched}. */
    void fetchSuspect();

    /** Answer with {@code inspected}. */
    void inspectQueues();

    /** Publishes a marker to the work queue. Only the active consumer receives it, and then fetches the suspects. */
    void announceSuspects();

    /** Publishes a copy to the suspect queue. Answer with {@code moved}. */
    void move(Delivery delivery, int trials, long position);

    /** Answer with {@code copied}. */
    void publishCopy(Delivery delivery, OutboundMessage copy);

    /** Answer with {@code settle}, and a copy for the dead-letter queue. */
    void parkAsRedelivered(Delivery delivery, String why);

    /** Has a thread call {@code nextAttempt} until there is none. */
    void startWorker();

    /** Interrupts the handler, and fails the attempt. */
    void timeOut(Attempt attempt);

    /** Answer with {@code tick}. */
    void tickAt(long time);

    /** Worth a line in the log. */
    void cannotConsume(String why);

    void cannotCopy(String why);

    void pauses(String why);

    void resumes();

    /** The first try to subscribe is over, well or not. */
    void startFinished();

    void stopFinished();

    /** No channel could be opened in time. If the connection answers nothing at all, it is replaced. */
    void replaceSilentConnection();
}

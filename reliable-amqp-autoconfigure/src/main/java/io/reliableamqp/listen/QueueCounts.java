package io.reliableamqp.listen;

/**
 * What the broker says about a listener's queues. A count that it will not give reads as zero, as does that of a quorum
 * queue which is slow to answer.
 *
 * @param suspectHolders the broker counts whoever holds a fetched message as a consumer
 */
record QueueCounts(int backlog, int consumers, int suspects, int suspectHolders) {}

package io.reliableamqp.listen;

/**
 * What lasts as long as one channel.
 *
 * @param keepsOrder by {@code orderBy}, or because the queue has a single active consumer
 */
record OpenChannel(Subscription subscription, SuspectQueue suspects, ReturnOrder order, boolean keepsOrder) {}

package io.reliableamqp;

/**
 * A listener method's parameter that says which attempt this is. Waiting, by {@code pauseOn} or
 * {@link RetryLaterException}, spends no attempt, so the same one may come again, even the last.
 *
 * @param number from 1, and from 1 again after a replay; for a batch, the highest among its messages
 * @param isLast whether a failure that spends this attempt parks the message; false for a batch of several, whose
 *     messages would first be tried one by one
 */
public record DeliveryAttempt(int number, boolean isLast) {}

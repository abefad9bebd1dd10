package io.reliableamqp.broker;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.support.Text;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;

/** The broker's reason for saying no to a request, as opposed to a connection that was lost. */
public record Refusal(int code, String text) {

    /** The refusal that closed one channel, or null if the failure is anything else. */
    public static @Nullable Refusal in(Throwable failure) {
        return brokersReason(failure) instanceof AMQP.Channel.Close close
                ? new Refusal(close.getReplyCode(), close.getReplyText())
                : null;
    }

    /** The refusal that closed the whole connection, or null. A shutdown or an administrator's close is none. */
    static @Nullable Refusal closingConnection(Throwable failure) {
        return brokersReason(failure) instanceof AMQP.Connection.Close close
                        && close.getReplyCode() != AMQP.CONNECTION_FORCED
                ? new Refusal(close.getReplyCode(), close.getReplyText())
                : null;
    }

    private static @Nullable Object brokersReason(Throwable failure) {
        Throwable signal = failure instanceof ShutdownSignalException ? failure : failure.getCause();
        return signal instanceof ShutdownSignalException shutdown && !shutdown.isInitiatedByApplication()
                ? shutdown.getReason()
                : null;
    }

    /** The most telling line about any failure of the client. */
    public static String describe(Throwable failure) {
        Refusal refusal = in(failure);
        refusal = refusal != null ? refusal : closingConnection(failure);
        return Text.oneLine(refusal != null ? refusal.text() : NestedExceptionUtils.getMostSpecificCause(failure));
    }

    public boolean isNotFound() {
        return code == AMQP.NOT_FOUND;
    }

    public boolean namesMissingExchange(String exchange) {
        return isNotFound() && text.contains("no exchange '" + exchange + "'");
    }

    /** Whether a queue rejected a message of a transaction. The broker keeps the transaction's other messages. */
    public boolean isPartialCommit() {
        return text.contains("partial tx completion");
    }
}

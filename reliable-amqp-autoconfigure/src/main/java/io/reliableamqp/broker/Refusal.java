package io.reliableamqp.broker;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.support.Text;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;

/** The broker's reason for closing one channel, as opposed to the loss of the whole connection. */
public record Refusal(int code, String text) {

    public static @Nullable Refusal in(Throwable failure) {
        Throwable signal = failure instanceof ShutdownSignalException ? failure : failure.getCause();
        return signal instanceof ShutdownSignalException shutdown
                        && !shutdown.isInitiatedByApplication()
                        && shutdown.getReason() instanceof AMQP.Channel.Close close
                ? new Refusal(close.getReplyCode(), close.getReplyText())
                : null;
    }

    /** The most telling line about any failure of the client. */
    public static String describe(Throwable failure) {
        Refusal refusal = in(failure);
        return Text.oneLine(refusal != null ? refusal.text() : NestedExceptionUtils.getMostSpecificCause(failure));
    }

    public boolean isNotFound() {
        return code == AMQP.NOT_FOUND;
    }
}

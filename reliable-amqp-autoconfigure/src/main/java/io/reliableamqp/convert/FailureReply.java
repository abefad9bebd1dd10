package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.RequestFailedException;
import io.reliableamqp.support.Text;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;

/** The reply to a request that failed. It is a stored format. */
public final class FailureReply {
    private static final String HEADER = "reliable-failure";
    private static final int MAX_BYTES = 1024;

    /**
     * A caller without this library must get an exception too. Spring's default converter takes this type for text and its
     * JSON converters take it for JSON, and each then throws because no charset has that name.
     */
    private static final String CONTENT_TYPE = "text/x-request-failed-not-json";

    private static final String CONTENT_ENCODING = "request-failed";

    private FailureReply() {}

    public static Message of(RequestFailedException failure) {
        MessageProperties properties = new MessageProperties();
        properties.setContentType(CONTENT_TYPE);
        properties.setContentEncoding(CONTENT_ENCODING);
        properties.setHeader(HEADER, Text.cut(failure.getFailure(), MAX_BYTES));
        return new Message(
                Text.cut(String.valueOf(failure.getMessage()), MAX_BYTES).getBytes(UTF_8), properties);
    }

    /** Throws the failure, if the message is one. */
    public static void check(Message reply) {
        MessageProperties properties = reply.getMessageProperties();
        if (CONTENT_TYPE.equals(properties.getContentType())) {
            throw new RequestFailedException(
                    String.valueOf(properties.getHeaders().get(HEADER)), new String(reply.getBody(), UTF_8));
        }
    }
}

package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.RequestFailedException;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Text;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;

/** The reply to a request that failed. It is a stored format. */
public final class FailureReply {
    private static final String HEADER = "reliable-failure";
    private static final int MAX_BYTES = 1024;

    /** A caller without this library must get an exception too. Spring's converters throw, as no charset has this name. */
    private static final String CONTENT_ENCODING = "request-failed";

    private FailureReply() {}

    /**
     * A converter passes on as bytes what it does not take for its own. Jackson's converters name a type in their requests
     * and read only their own content type, and Spring's default converter reads text.
     */
    public static Message of(RequestFailedException failure, BasicProperties request) {
        MessageProperties properties = new MessageProperties();
        properties.setContentType(
                request.getContentType() != null && Headers.of(request).containsKey("__TypeId__")
                        ? request.getContentType()
                        : MessageProperties.CONTENT_TYPE_TEXT_PLAIN);
        properties.setContentEncoding(CONTENT_ENCODING);
        properties.setHeader(HEADER, Text.cut(failure.getFailure(), MAX_BYTES));
        return new Message(
                Text.cut(String.valueOf(failure.getMessage()), MAX_BYTES).getBytes(UTF_8), properties);
    }

    /** Throws the failure, if the message is one. */
    public static void check(Message reply) {
        MessageProperties properties = reply.getMessageProperties();
        if (CONTENT_ENCODING.equals(properties.getContentEncoding())) {
            throw new RequestFailedException(
                    String.valueOf(properties.getHeaders().get(HEADER)), new String(reply.getBody(), UTF_8));
        }
    }
}

package io.reliableamqp;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Correlation;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.support.converter.MessageConverter;

/**
 * Options for one send, given where the template and the publisher take a post-processor. They are immutable, and apply
 * to that send alone: a handler that forwards the message it received does not inherit them.
 *
 * <pre>{@code
 * rabbit.convertAndSend("shop", "order.expired", expiry, SendOptions.after(Duration.ofMinutes(30)));
 * rabbit.convertAndSend("shop", "order.changed", change, SendOptions.key(change.orderId()));
 * publisher.publish("devices", "", ping, SendOptions.allowUnroutable().and(myPostProcessor));
 * }</pre>
 */
public final class SendOptions implements MessagePostProcessor {
    // The options travel as headers, which send.SendOptionHeaders reads. It knows this literal by its identity.
    private static final String SET_HERE = "set by SendOptions";
    private static final String TIME = "reliable-send-time";

    private final Map<String, Object> headers;
    private final List<MessagePostProcessor> postProcessors;
    private final @Nullable MessageConverter converter;
    /** Whether a send of ours has taken them up. Any other would ignore a time, and deliver at once. */
    private final boolean accepted;

    private SendOptions(
            Map<String, Object> headers,
            List<MessagePostProcessor> postProcessors,
            @Nullable MessageConverter converter) {
        this(headers, postProcessors, converter, false);
    }

    private SendOptions(
            Map<String, Object> headers,
            List<MessagePostProcessor> postProcessors,
            @Nullable MessageConverter converter,
            boolean accepted) {
        this.accepted = accepted;
        this.headers = headers;
        this.postProcessors = postProcessors;
        this.converter = converter;
    }

    /**
     * The message reaches its exchange once this time has passed since the send, and never sooner. It needs
     * {@code reliable-amqp.scheduling.enabled}, and cannot be cancelled.
     */
    public static SendOptions after(Duration delay) {
        return scheduled(requireNonNull(delay, "The delay must not be null").toString());
    }

    /** As {@link #after}, for a point in time. One in the past means now. */
    public static SendOptions at(Instant time) {
        return scheduled(requireNonNull(time, "The time must not be null").toString());
    }

    private static SendOptions scheduled(String time) {
        return new SendOptions(Map.of(TIME, time, "reliable-has-send-time", SET_HERE), List.of(), null);
    }

    /** The send succeeds even if no queue takes the message, or its exchange is gone. */
    public static SendOptions allowUnroutable() {
        return new SendOptions(Map.of("reliable-allow-unroutable", SET_HERE), List.of(), null);
    }

    /** The outbox sends messages with the same key in order. Keys are compared as text, or as bytes. */
    public static SendOptions key(Object key) {
        Object value = requireNonNull(key, "The key must not be null") instanceof byte[] bytes
                ? bytes.clone()
                : key.toString();
        return new SendOptions(Map.of("reliable-send-key", value, "reliable-has-send-key", SET_HERE), List.of(), null);
    }

    /** This converter writes the payload, in place of the usual one. A {@code Message} is sent as it is. */
    public static SendOptions converter(MessageConverter converter) {
        return new SendOptions(Map.of(), List.of(), requireNonNull(converter, "The converter must not be null"));
    }

    /** The converter that these options name, if any. */
    public @Nullable MessageConverter converter() {
        return converter;
    }

    /** For the library: what remains to be applied once it has converted the payload. */
    public SendOptions withoutConverter() {
        return new SendOptions(headers, postProcessors, null, true);
    }

    /** These options with more options, or with a post-processor. Of two times, keys or converters the later counts. */
    public SendOptions and(MessagePostProcessor other) {
        Map<String, Object> allHeaders = new HashMap<>(headers);
        List<MessagePostProcessor> allPostProcessors = new ArrayList<>(postProcessors);
        MessageConverter chosen = converter;
        if (other instanceof SendOptions options) {
            chosen = options.converter != null ? options.converter : converter;
            allHeaders.putAll(options.headers);
            allPostProcessors.addAll(options.postProcessors);
        } else {
            allPostProcessors.add(requireNonNull(other, "The post-processor must not be null"));
        }
        return new SendOptions(allHeaders, allPostProcessors, chosen);
    }

    @Override
    public Message postProcessMessage(Message message) {
        return apply(message, MessagePostProcessor::postProcessMessage);
    }

    @Override
    public Message postProcessMessage(Message message, @Nullable Correlation correlation) {
        return apply(message, (each, given) -> each.postProcessMessage(given, correlation));
    }

    @Override
    public Message postProcessMessage(
            Message message, @Nullable Correlation correlation, String exchange, String routingKey) {
        return apply(message, (each, given) -> each.postProcessMessage(given, correlation, exchange, routingKey));
    }

    /** The options come last, because a post-processor may build a new message. */
    private Message apply(Message message, BiFunction<MessagePostProcessor, Message, Message> call) {
        if (converter != null) {
            throw new IllegalStateException(
                    "SendOptions.converter came too late: the payload is converted already. Give"
                            + " the options themselves to ReliablePublisher or to a protected template's convertAndSend, or"
                            + " send the Message that the converter makes.");
        }
        if (!accepted && headers.containsKey(TIME)) {
            throw new IllegalStateException(
                    "This send cannot be scheduled. Give SendOptions.after or at themselves to"
                            + " ReliablePublisher or to a protected template's convertAndSend, with any post-processor in and(...). Request and reply cannot wait.");
        }
        Message result = message;
        for (MessagePostProcessor each : postProcessors) {
            result = call.apply(each, result);
        }
        headers.forEach(result.getMessageProperties()::setHeader);
        return result;
    }
}

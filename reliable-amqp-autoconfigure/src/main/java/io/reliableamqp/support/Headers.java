package io.reliableamqp.support;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP.BasicProperties;
import java.time.Instant;
import java.util.Date;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ObjectUtils;

/** A message's headers, which the client gives as null when there are none. */
public final class Headers {
    private Headers() {}

    public static Map<String, Object> of(BasicProperties properties) {
        return requireNonNullElse(properties.getHeaders(), Map.of());
    }

    /** A value as text that is the same at each delivery, with bytes in hexadecimal at any depth. */
    @SuppressWarnings("JavaUtilDate") // The client's type for a timestamp.
    public static String textOf(@Nullable Object value) {
        if (value instanceof byte[] bytes) {
            return "0x" + HexFormat.of().formatHex(bytes);
        }
        if (value instanceof Date time) {
            // AMQP keeps whole seconds.
            return Instant.ofEpochSecond(time.getTime() / 1000).toString();
        }
        if (value instanceof List<?> list) {
            return list.stream().map(Headers::textOf).toList().toString();
        }
        return ObjectUtils.nullSafeToString(value instanceof Map<?, ?> table ? asText(table) : value);
    }

    /** For comparing them, since a string comes back from the broker as another type. */
    public static Map<String, String> asText(Map<?, ?> headers) {
        Map<String, String> text = new TreeMap<>();
        headers.forEach((name, value) -> text.put(String.valueOf(name), textOf(value)));
        return text;
    }
}

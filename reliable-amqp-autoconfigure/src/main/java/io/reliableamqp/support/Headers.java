package io.reliableamqp.support;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP.BasicProperties;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.util.ObjectUtils;

/** A message's headers, which the client gives as null when there are none. */
public final class Headers {
    private Headers() {}

    public static Map<String, Object> of(BasicProperties properties) {
        return requireNonNullElse(properties.getHeaders(), Map.of());
    }

    /** For comparing them, since a string comes back from the broker as another type. */
    public static Map<String, String> asText(Map<String, Object> headers) {
        Map<String, String> text = new TreeMap<>();
        headers.forEach((name, value) -> text.put(name, ObjectUtils.nullSafeToString(value)));
        return text;
    }
}

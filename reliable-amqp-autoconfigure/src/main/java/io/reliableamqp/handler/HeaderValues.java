package io.reliableamqp.handler;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.LongString;
import io.reliableamqp.convert.BodyText;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Date;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;

/** Clients differ in whether they send text as bytes and bytes as text, also inside an array or a table. */
final class HeaderValues {

    private HeaderValues() {}

    /** Spring's form of a header, but with the bytes of an AMQP string that is no text, which Spring has decoded anyway. */
    static @Nullable Object keepingBinary(@Nullable Object sent, @Nullable Object springs) {
        if (sent instanceof LongString string && springs instanceof String text && text.indexOf('\uFFFD') >= 0) {
            return BodyText.decode(string.getBytes(), UTF_8) == null
                    ? string.getBytes().clone()
                    : text;
        }
        if (sent instanceof List<?> items && springs instanceof List<?> converted) {
            List<@Nullable Object> kept = new ArrayList<>();
            items.forEach(item -> kept.add(keepingBinary(item, converted.get(kept.size()))));
            return kept;
        }
        if (sent instanceof Map<?, ?> table && springs instanceof Map<?, ?> converted) {
            Map<Object, @Nullable Object> kept = new HashMap<>(converted);
            kept.replaceAll((name, value) -> keepingBinary(table.get(name), value));
            return kept;
        }
        return springs;
    }

    /** With text in place of all bytes that are valid UTF-8. */
    static Map<?, ?> withText(Map<?, ?> headers) {
        if (headers.values().stream()
                .noneMatch(each -> each instanceof byte[] || each instanceof List || each instanceof Map)) {
            return headers;
        }
        Map<Object, @Nullable Object> copy = new LinkedHashMap<>(headers);
        copy.replaceAll((name, value) -> decoded(value));
        return copy;
    }

    private static @Nullable Object decoded(@Nullable Object value) {
        if (value instanceof byte[] bytes) {
            String text = BodyText.decode(bytes, UTF_8);
            return text == null ? bytes : text;
        }
        if (value instanceof List<?> items) {
            return items.stream().map(HeaderValues::decoded).toList();
        }
        return value instanceof Map<?, ?> table ? withText(table) : value;
    }

    /** For {@code @Headers Map<String, String>}. */
    static Map<String, @Nullable String> asStrings(Map<String, Object> headers) {
        Map<String, @Nullable String> strings = new HashMap<>();
        headers.forEach((name, sent) -> {
            Object value = decoded(sent instanceof Date date ? date.toInstant() : sent);
            if (isBinary(value)) {
                throw new MessageConversionException(
                        "The header '" + name + "' is not valid UTF-8. Declare the headers as Map<String, Object>.");
            }
            strings.put(name, value == null ? null : value.toString());
        });
        return Collections.unmodifiableMap(strings);
    }

    private static boolean isBinary(@Nullable Object value) {
        Object items = value instanceof Map<?, ?> table ? table.values() : value;
        return value instanceof byte[]
                || (items instanceof Collection<?> all && all.stream().anyMatch(HeaderValues::isBinary));
    }
}

package io.reliableamqp.autoconfigure;

import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.Locale;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.util.StringUtils;

/** Refuses impossible values, naming where each was given. */
final class SettingValidation {

    private static final Duration LONGEST = Duration.ofDays(365);
    private static final Set<String> EXCHANGE_TYPES = Set.of("topic", "direct", "fanout", "headers");

    private SettingValidation() {}

    static void positive(String where, @Nullable Integer value) {
        require(value == null || value > 0, where, value, "Use 1 or more.");
    }

    static void delay(String where, Duration value) {
        require(
                value.compareTo(Duration.ofMillis(1)) >= 0 && value.compareTo(LONGEST) <= 0,
                where,
                value,
                "Use from 1ms to 365d.");
    }

    /** A bare number means milliseconds, and "10" is rarely meant so. */
    static void timeout(String where, Duration value) {
        require(
                value.compareTo(Duration.ofMillis(100)) >= 0 && value.compareTo(LONGEST) <= 0,
                where,
                value,
                "Use from 100ms to 365d, with a unit, such as 10s.");
    }

    static void name(String where, @Nullable String value) {
        require(
                StringUtils.hasText(value)
                        && Text.byteLength(value) <= OutboundMessage.MAX_NAME_BYTES
                        && value.equals(Text.oneLine(value)),
                where,
                value,
                "Give a name of 1 to 255 bytes, with no line break or other control character.");
    }

    static String exchangeType(String where, String value) {
        String type = value.strip().toLowerCase(Locale.ROOT);
        // The broker closes the whole connection over a type that it does not know.
        require(
                EXCHANGE_TYPES.contains(type) || type.startsWith("x-"),
                where,
                value,
                "Use topic, direct, fanout, headers, or a plugin's x-... type.");
        return type;
    }

    static void require(boolean holds, String where, @Nullable Object value, String remedy) {
        if (!holds) {
            Object shown = value instanceof Duration duration ? Text.of(duration) : value;
            throw new SetupException("Impossible value '" + Text.oneLine(shown) + "' for " + where + ".", remedy);
        }
    }
}

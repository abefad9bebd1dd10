package io.reliableamqp.actuate;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.Outbox;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Text;
import java.util.Base64;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.MessageProperties;

/**
 * The one place that decides what the endpoint reveals of a message, by showing, exporting or finding it. What is hidden
 * is left out.
 */
record MessageViews(EndpointProperties settings) {

    private static final int BODY_BYTES = 8 * 1024;
    private static final int HEADER_BYTES = 1024;
    private static final int SEARCHED_BINARY_BYTES = 4 * 1024 * 1024;

    /** For reading. Long values are cut, and end in a mark. */
    Json show(DeadLetter letter) {
        Json json = describe(letter, value -> Text.shorten(value, HEADER_BYTES));
        if (settings.showPayloads()) {
            ReadableBody body = ReadableBody.of(letter.message(), BODY_BYTES + 1);
            String shown = Text.shorten(body.text(), BODY_BYTES);
            json.with("body", shown).with("bodyIsText", body.isText()).with("bodyIsCut", !shown.equals(body.text()));
        }
        return json;
    }

    /** Whole, with the body as it was sent. */
    Function<DeadLetter, Json> exporter() {
        if (!settings.showPayloads()) {
            throw new IllegalArgumentException(
                    "A download has the payloads. Set management.endpoint.reliableamqp.show-payloads=true.");
        }
        return letter -> describe(letter, value -> value)
                .with(
                        "bodyBase64",
                        Base64.getEncoder().encodeToString(letter.message().getBody()));
    }

    /** Whether the text, in any case, is in what may be shown of a message. */
    Predicate<DeadLetter> containing(String text) {
        String wanted = text.toLowerCase(Locale.ROOT);
        Predicate<@Nullable String> has =
                value -> value != null && value.toLowerCase(Locale.ROOT).contains(wanted);
        return letter -> {
            MessageProperties properties = letter.message().getMessageProperties();
            return Stream.of(
                                    letter.id(),
                                    letter.reason(),
                                    letter.exception(),
                                    letter.exchange(),
                                    letter.routingKey(),
                                    properties.getCorrelationId())
                            .anyMatch(has)
                    || (settings.showErrors() && (has.test(letter.error()) || has.test(letter.stack())))
                    || (settings.showHeaders()
                            && headers(properties).entrySet().stream()
                                    .anyMatch(header -> has.test(header.getKey() + ": " + header.getValue())))
                    || (settings.showPayloads()
                            && has.test(ReadableBody.of(letter.message(), SEARCHED_BINARY_BYTES)
                                    .text()));
        };
    }

    private Json describe(DeadLetter letter, UnaryOperator<String> headerValue) {
        MessageProperties properties = letter.message().getMessageProperties();
        Json json = new Json()
                .with("id", letter.id())
                .with("reason", letter.reason())
                .with("exception", letter.exception())
                .with("attempts", letter.attempts())
                .with("failedAt", letter.failedAt())
                .with("exchange", letter.exchange())
                .with("routingKey", letter.routingKey())
                .with("type", properties.getType())
                .with("contentType", properties.getContentType())
                .with("contentEncoding", properties.getContentEncoding())
                .with("correlationId", properties.getCorrelationId())
                .with("bytes", letter.message().getBody().length);
        if (settings.showErrors()) {
            json.with("error", requireNonNullElse(letter.error(), "")).with("stack", letter.stack());
        }
        if (settings.showHeaders()) {
            Map<String, String> headers = headers(properties);
            headers.replaceAll((name, value) -> headerValue.apply(value));
            json.with("headers", headers)
                    .with("replyTo", properties.getReplyTo())
                    .with("appId", properties.getAppId())
                    .with(
                            "timestamp",
                            properties.getTimestamp() == null
                                    ? null
                                    : properties.getTimestamp().toInstant());
        }
        return json;
    }

    private static Map<String, String> headers(MessageProperties properties) {
        return Headers.asText(properties.getHeaders());
    }

    Json show(Outbox.StuckRow row) {
        return new Json()
                .with("id", Long.toString(row.id()))
                .with("messageId", row.messageId())
                .with("exchange", row.exchange())
                .with("routingKey", row.routingKey())
                .with("createdAt", row.createdAt())
                .with("attempts", row.attempts())
                .with("nextAttemptAt", row.nextAttemptAt())
                .with("error", settings.showErrors() ? row.error() : null);
    }
}

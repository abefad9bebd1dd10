package io.reliableamqp.actuate;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.Outbox;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Sha256;
import io.reliableamqp.support.Text;
import java.util.Base64;
import java.util.HexFormat;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.util.StringUtils;

/**
 * The one place that decides what the endpoint reveals of a message, by showing, exporting or finding it. What is hidden
 * is left out.
 */
record MessageViews(EndpointProperties settings) {

    private static final int BODY_BYTES = 8 * 1024;

    /** More than is shown, even in UTF-32, so that a cut is always marked. */
    private static final int READ_BYTES = 5 * BODY_BYTES;

    private static final int HEADER_BYTES = 1024;
    private static final int SEARCHED_BYTES = 4 * 1024 * 1024;
    private static final String DIGEST = "sha256:";
    private static final byte[] SECRET = UUID.randomUUID().toString().getBytes(UTF_8);

    /** A message without an id is named by a digest, which would confirm a guess at a hidden body or header. */
    private String id(DeadLetter letter) {
        if (StringUtils.hasLength(letter.message().getMessageProperties().getMessageId())
                || (settings.showPayloads() && settings.showHeaders())) {
            return letter.id();
        }
        return DIGEST + HexFormat.of().formatHex(Sha256.of(SECRET, letter.id().getBytes(UTF_8)), 0, 12);
    }

    /** Those of the selection that are shown with this id. */
    Selection withId(Selection wide, String id) {
        return id.startsWith(DIGEST) ? wide.matching(letter -> id(letter).equals(id)) : wide.withIds(Set.of(id));
    }

    /** For reading. Long values are cut, and end in a mark. */
    Json show(DeadLetter letter) {
        Json json = describe(letter, value -> Text.shorten(value, HEADER_BYTES));
        if (settings.showPayloads()) {
            ReadableBody body = ReadableBody.of(letter.message(), READ_BYTES);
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
                                    id(letter),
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
                            && has.test(ReadableBody.of(letter.message(), SEARCHED_BYTES)
                                    .text()));
        };
    }

    private Json describe(DeadLetter letter, UnaryOperator<String> headerValue) {
        MessageProperties properties = letter.message().getMessageProperties();
        Json json = new Json()
                .with("id", id(letter))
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

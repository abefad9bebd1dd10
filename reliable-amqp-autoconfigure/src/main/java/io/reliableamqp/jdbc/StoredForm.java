package io.reliableamqp.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Sha256;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** How values are kept in the tables. Rows outlive a release, so none of this may change. */
final class StoredForm {

    private static final String KEY_HEADER = "reliable-key";

    /** Set by {@code SendOptions.key}. Unlike the other, it is dropped from a message that a handler forwards. */
    private static final String SEND_KEY_HEADER = "reliable-send-key";

    private StoredForm() {}

    /** Format 2: the initial of the routing rule, then the origin. */
    static String routing(Routing routing, Origin origin) {
        return routing.name().charAt(0) + origin.tag();
    }

    /** Format 1 has the rule's whole name. */
    static Routing routing(String stored) {
        return stored.length() <= Origin.TAG_LENGTH
                ? Routing.valueOf(stored)
                : Stream.of(Routing.values())
                        .filter(routing -> routing.name().charAt(0) == stored.charAt(0))
                        .findFirst()
                        .orElseThrow(() -> new IllegalArgumentException("Unknown routing " + stored));
    }

    /** As AMQP's own content header, which has every type that a header can have. */
    static byte[] encode(BasicProperties properties) {
        try {
            return properties.toFrame(0, 0).getPayload();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static BasicProperties decode(byte[] stored) {
        try (DataInputStream in = new DataInputStream(new ByteArrayInputStream(stored))) {
            in.skipNBytes(Short.BYTES); // The class id.
            return new BasicProperties(in);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Two keys that collide merely share one order. */
    static @Nullable Long keyHash(BasicProperties properties) {
        Map<String, Object> headers = Headers.of(properties);
        Object key = headers.getOrDefault(SEND_KEY_HEADER, headers.get(KEY_HEADER));
        if (key == null) {
            return null;
        }
        byte[] bytes = key instanceof byte[] given ? given : key.toString().getBytes(UTF_8);
        return ByteBuffer.wrap(Sha256.of(bytes)).getLong();
    }

    /** A hash has one length, and no collation can take two keys for one. */
    static byte[] recordHash(String listenerId, String key) {
        return Sha256.of((listenerId + '\0' + key).getBytes(UTF_8));
    }
}

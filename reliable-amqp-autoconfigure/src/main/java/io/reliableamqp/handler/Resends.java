package io.reliableamqp.handler;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Sha256;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;

/**
 * Tells a message that an idempotent listener has sent to itself from a duplicate. Each send of its own message gets a
 * header that extends the key, for this inbox alone. It keeps its id, and a retry repeats the same headers, so that real
 * duplicates are still found, here and further on.
 */
final class Resends {
    private final String header;
    private final Map<Invocation, Integer> counts = new HashMap<>();

    /** For one run of the method. */
    Resends(String inboxName) {
        // Each inbox has a header of its own, because the message may come back by way of another.
        this.header = "reliable-resent-" + Integer.toHexString(inboxName.hashCode());
    }

    Inbox.Key keyOf(Invocation item) {
        Inbox.Key key = requireNonNull(item.idempotencyKey);
        Object mark = Headers.of(item.received().properties()).get(header);
        return mark == null ? key : new Inbox.Key(key.text() + "\0" + mark, null);
    }

    /** One with no id is known by its array. An equal body counts only if it is scheduled, since a handler may rely on the inbox to end a cycle. */
    synchronized BasicProperties mark(List<Invocation> batch, BasicProperties sent, byte[] body, boolean scheduled) {
        String id = sent.getMessageId();
        for (Invocation item : batch) {
            if ((id != null && id.equals(item.received().properties().getMessageId()))
                    || item.message().getBody() == body
                    || (scheduled && Arrays.equals(item.received().body(), body))) {
                String send = keyOf(item).text() + "\0" + counts.merge(item, 1, Integer::sum);
                Map<String, Object> headers = new HashMap<>(Headers.of(sent));
                headers.put(header, HexFormat.of().formatHex(Sha256.of(send.getBytes(UTF_8)), 0, 16));
                return sent.builder().headers(headers).build();
            }
        }
        return sent;
    }
}
